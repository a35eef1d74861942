/* Each form of NVTX range. With -DTOOL it is a tool of the user's, which says that it was loaded. */
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

#ifdef TOOL
int InitializeInjectionNvtx2(void *tables) { return !puts(tables ? "the user's tool" : ""); }
#else
int main(void) {
    char name[64];
    printf("%d\n", nvtxRangePushA("plain"));
    nvtxRangePushW(L"wid\u00e9"), nvtxRangePop();
    printf("%d\n", nvtxRangePop());
    for (int call = 0; call < 1000; call++) {
        sprintf(name, "aten::add, seq = %d, op_id = %d", call, call);
        nvtxRangePushA(name), nvtxRangePop();
    }
    nvtxRangeEnd(nvtxRangeStartA("started"));
    for (int call = 0; call < 20000; call++) sprintf(name, "turn %d", call), nvtxRangePushA(name), nvtxRangePop();
    return 0;
}
#endif
