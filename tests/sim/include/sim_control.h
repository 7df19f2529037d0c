/* Faults and counts that only the simulator has. A program that also runs on a real
 * GPU finds these functions with dlsym(RTLD_DEFAULT, ...), and gets NULL there.
 * The SIM_ variables are listed in docs/dev/simulator.md.
 */
#ifndef COLLWATCH_SIM_CONTROL_H_
#define COLLWATCH_SIM_CONTROL_H_

#include "nccl_api.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- In libcuda.so.1 ---- */

/* Makes every later call of `name` (an exported name of either library, such as
 * "cuEventQuery" or "ncclCommDestroy") block until simUnblockCalls. SIM_BLOCK=a,b
 * does the same from the start. */
void simBlockCall(const char* name);
void simUnblockCalls(void);

/* Makes every later call of the driver function `name` return `error`; 0 ends that. */
void simFailCall(const char* name, CUresult error);

/* Makes every later driver call return CUDA_ERROR_DEINITIALIZED, as late in exit. */
void simShutdownDriver(void);

/* How many there are now of "events", "streams", "graphs", "execs", "user_objects",
 * "modules", "device_allocations", "host_allocations", "registered_ranges",
 * "registered_bytes" or "blocked_calls". -1 for any other name. */
long long simLiveCount(const char* what);

/* ---- In libnccl.so.2 ---- */

/* Makes ncclCommGetAsyncError report `error`. */
void simNcclSetAsyncError(ncclComm_t comm, ncclResult_t error);

/* While `stalled` is nonzero, the communicator's kernels start on every rank and
 * finish on none. One rank's call holds for all. */
void simNcclStallTransport(ncclComm_t comm, int stalled);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif /* COLLWATCH_SIM_CONTROL_H_ */
