/* Narrows a rankscope trace, with the calls of IBM's libmpitrace. Build with $(rankscope flags). */
#ifndef RANKSCOPE_MPITRACE_H
#define RANKSCOPE_MPITRACE_H

#ifdef __cplusplus
extern "C" {
#endif

void trace_start(void);
void trace_stop(void);

#ifdef __cplusplus
}
#endif

#endif
