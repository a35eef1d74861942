/* The calls of IBM's libhpm, as rankscope regions. Build with $(rankscope flags). */
#ifndef RANKSCOPE_LIBHPM_H
#define RANKSCOPE_LIBHPM_H

#ifdef __cplusplus
extern "C" {
#endif

void hpmInit(int task, const char *name);
void hpmTerminate(int task);
/* The label names the region, and the id pairs its start with its stop. */
void hpmStart(int id, const char *label);
void hpmStop(int id);
void hpmTstart(int id, const char *label);
void hpmTstop(int id);

#ifdef __cplusplus
}
#endif

#endif
