/* collwatch: a watchdog for NCCL collectives that is safe around CUDA graphs.
 *
 * Versioning  Functions, numbers and struct fields are only ever added. Structs
 *             start with their size: zero one, set `size`, then fill it in. A zero
 *             field always means "the default".
 * Threads     Every function may be called from any thread.
 * Captures    Every function may be called while any thread, the caller included,
 *             is capturing, unless its comment says otherwise.
 * Ownership   Strings and arrays are copied before the call returns.
 * Handles     Never 0 and never reused. An output handle is 0 unless there is
 *             something to end or unregister.
 * Errors      collwatchGetLastError describes every status but collwatchSuccess.
 * Off         With COLLWATCH_DISABLE=1, or after a fault in collwatch itself,
 *             calls succeed and do nothing, but a group that had failed says so.
 *
 * A `stream` is a cudaStream_t or CUstream, a `graph` a cudaGraph_t or CUgraph.
 */
#ifndef COLLWATCH_H_
#define COLLWATCH_H_

#include <stddef.h>
#include <stdint.h>

#define COLLWATCH_MAJOR 1
#define COLLWATCH_MINOR 1
#define COLLWATCH_PATCH 0
#define COLLWATCH_VERSION (COLLWATCH_MAJOR * 10000 + COLLWATCH_MINOR * 100 + COLLWATCH_PATCH)

/* The exit code of a process that collwatch ends. */
#define COLLWATCH_EXIT_CODE 75

/* As a timeout setting: never. As a call's timeoutMs: no limit of the call's own. */
#define COLLWATCH_NO_TIMEOUT (-1)

/* Limits. A call that would pass one returns collwatchLimitExceeded. */
#define COLLWATCH_MAX_GROUPS 16384
#define COLLWATCH_MAX_WORK_IN_FLIGHT 262144
#define COLLWATCH_MAX_OPEN_WORK 4096 /* begun and not yet ended */
#define COLLWATCH_MAX_BATCH 65536    /* operations in one work */

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t collwatchGroup;
typedef uint64_t collwatchWork;
typedef uint64_t collwatchCapture;
typedef uint64_t collwatchPhase;

typedef enum {
  collwatchSuccess = 0,
  collwatchInvalidArgument = 1,
  collwatchInvalidHandle = 2,  /* null, stale, already ended, or of another type */
  collwatchInvalidUsage = 3,   /* right arguments at the wrong time */
  collwatchInvalidSetting = 4, /* a COLLWATCH_ variable cannot be read */
  collwatchNotInitialized = 5,
  collwatchUnavailable = 6,    /* a library, a symbol or a resource is missing */
  collwatchCudaError = 7,
  collwatchTimeout = 8,        /* the call's own timeoutMs ran out */
  collwatchStalled = 9,        /* work has passed its group's timeout */
  collwatchPendingWork = 10,   /* captured while the group has eager work pending */
  collwatchGroupFailed = 11,   /* aborted, device fault or NCCL error: results are invalid */
  collwatchLimitExceeded = 12,
  collwatchCommTaken = 13,     /* see collwatchGroupUnregister */
  collwatchForkedChild = 14,   /* forked, without exec, from a process that ran collwatch */
  collwatchInternalError = 15,
  collwatchStatusMax = 0x7fffffff
} collwatchStatus;

/* The library's COLLWATCH_VERSION. */
int collwatchGetVersion(void);

/* A static name for any status. */
const char* collwatchGetStatusName(collwatchStatus status);

/* The message for this thread's last status other than collwatchSuccess. The
 * library owns it, and it lasts until the thread's next call. Never NULL. */
const char* collwatchGetLastError(void);

/* ---- Lifetime ---- */

typedef enum {
  collwatchActionDefault = 0,
  collwatchActionExit = 1,   /* end the process with COLLWATCH_EXIT_CODE (the default) */
  collwatchActionAbort = 2,  /* fail and release every group; exit if that does not work */
  collwatchActionReport = 3, /* print, and keep watching */
  collwatchActionMax = 0x7fffffff
} collwatchAction;

/* Each field has a COLLWATCH_ variable, which wins when it is set. */
typedef struct {
  size_t size;
  int64_t warnMs;    /* diagnose and print after this long; default 60 s */
  int64_t timeoutMs; /* act after this long; default 540 s */
  collwatchAction action;
  int32_t exact;     /* nonzero: mark every collective in a graph */
  const char* store; /* a directory, a redis:// or rediss:// URL, or "off" */
  const char* job;   /* names the job in the store; default from the launcher */
} collwatchConfig;

/* Starts the watchdog; `config` may be NULL. Needs no GPU. Calls are counted, and
 * the first one's settings hold; a later one can only add a timeout, and prints a
 * note about the rest. The defaults with which `collwatch run` may have started
 * watching yield to the first call. Blocks while the library loads. */
collwatchStatus collwatchInit(const collwatchConfig* config);

/* Undoes one collwatchInit. The last one makes every handle stale, and blocks
 * while the watchdog stops and running hooks return. Optional before exit. */
collwatchStatus collwatchShutdown(void);

/* ---- Groups ---- */

/* Empties the group owner's own list of work. Runs on the draining thread, out of
 * global capture mode, and must not throw. Returns 0 if the list is empty, or
 * nonzero if timeoutMs (0: only look; negative: none) ran out first. */
typedef int (*collwatchDrainHook)(void* user, int64_t timeoutMs);

/* Frees the group's stuck kernels and calls, for the action abort. Runs at most
 * once, on a thread of collwatch, in the group's context and out of global capture
 * mode. It may block, must not throw, and must not be an interpreter's callback. */
typedef void (*collwatchReleaseHook)(void* user);

/* `comm` is non-blocking. Its errors are left to its owner, since asking NCCL for
 * them would race with the owner's own polling. */
#define COLLWATCH_GROUP_NONBLOCKING_COMM 0x1u
/* The owner releases the group itself when it gets collwatchNoticeRelease. */
#define COLLWATCH_GROUP_RELEASE_ON_NOTICE 0x2u
/* Releasing this group also releases the communicators that the preload or the NCCL plugin sees. */
#define COLLWATCH_GROUP_RELEASES_PLUGIN 0x4u

typedef struct {
  size_t size;
  const char* name;           /* 1 to 256 bytes; with globalRanks, the same on every member */
  int32_t rank;               /* this member's rank in the group */
  int32_t nRanks;             /* at least 1 */
  const int32_t* globalRanks; /* nRanks job-wide ranks; NULL: the name alone tells groups apart */
  int64_t timeoutMs;          /* 0: the process's; or COLLWATCH_NO_TIMEOUT */
  uint64_t flags;
  /* An ncclComm_t, watched for asynchronous errors and, with no releaseHook,
   * released under abort. It must stay valid until the group is unregistered, and
   * belong to the process's one shared NCCL; with any other, use a releaseHook. */
  void* comm;
  collwatchDrainHook drainHook;
  collwatchReleaseHook releaseHook;
  void* user; /* passed to both hooks; must stay valid until the group is unregistered */
} collwatchGroupConfig;

/* Adds a group to the registry. A group stands for one communicator, whose launches
 * run in the order of issue. Call it with the group's GPU current, if it has one: the
 * first call for a GPU blocks while a small kernel is loaded. */
collwatchStatus collwatchGroupRegister(const collwatchGroupConfig* config, collwatchGroup* group);

/* Removes a group and stops watching its work. Call it before tearing the group
 * down. Blocks while one of its hooks runs on another thread; none runs afterwards.
 * collwatchCommTaken also means removed, but abort has freed `comm` or is still
 * using it: do not destroy it. */
collwatchStatus collwatchGroupUnregister(collwatchGroup group);

/* Changes a timeout, for work in flight too. Group 0 is the process's timeout,
 * which stays as it is when COLLWATCH_TIMEOUT is set. Does not block. */
collwatchStatus collwatchGroupSetTimeout(collwatchGroup group, int64_t timeoutMs);

/* Returns collwatchGroupFailed for good once the group has failed, or
 * collwatchStalled while its work is overdue. Group 0 asks about all groups. Under
 * abort, call it after synchronizing and before using a result. Does not block. */
collwatchStatus collwatchGroupCheck(collwatchGroup group);

/* ---- Work ---- */

typedef enum {
  collwatchOpCustom = 0, /* any other operation that all members take part in */
  collwatchOpAllReduce = 1,
  collwatchOpAllGather = 2,
  collwatchOpReduceScatter = 3,
  collwatchOpBroadcast = 4,
  collwatchOpReduce = 5,
  collwatchOpAllToAll = 6,
  collwatchOpGather = 7,
  collwatchOpScatter = 8,
  collwatchOpBarrier = 9,
  collwatchOpSend = 10,
  collwatchOpRecv = 11,
  collwatchOpKindMax = 0x7fffffff
} collwatchOpKind;

/* The `type` for an ncclDataType_t. */
#define COLLWATCH_NCCL_TYPE(ncclType) ((int32_t)(ncclType) + 1)

typedef struct {
  size_t size;
  collwatchOpKind kind;
  int32_t type;   /* COLLWATCH_NCCL_TYPE(...); 0: not stated */
  uint64_t count; /* elements, as passed to NCCL; 0: not stated */
  int32_t peer;   /* the root, or a send's or receive's peer, as a rank in the group */
  int32_t reserved; /* 0 */
} collwatchOp;

/* Opens a bracket around one launch on `stream`: a single operation, or the nOps of
 * a coalesced batch (bracket the outermost ncclGroupEnd). Time inside the bracket
 * counts towards the timeout. On a capturing stream the work is recorded, and
 * watched in each replay. Does not wait for the GPU.
 *
 * collwatchPendingWork is advice: the bracket is open and the capture is valid.
 * After collwatchGroupFailed, do not launch. After any other error the launch is
 * merely unwatched. */
collwatchStatus collwatchWorkBegin(collwatchGroup group, void* stream, const collwatchOp* ops,
                                   size_t nOps, collwatchWork* work);

/* Opens a bracket around a call that blocks on the host, such as ncclCommInitRank.
 * Group 0 stands for none, and uses the process's timeout. Does not block. */
collwatchStatus collwatchHostCallBegin(collwatchGroup group, const char* name, collwatchWork* work);

/* Closes a bracket, once its kernels are on the stream (on a non-blocking
 * communicator: once NCCL no longer says ncclInProgress) or the host call has
 * returned. On cudaStreamPerThread, only the thread that began it may end it. Does
 * not wait for the GPU. */
collwatchStatus collwatchWorkEnd(collwatchWork work);

/* Closes a bracket in which nothing was launched. Does not block. */
collwatchStatus collwatchWorkCancel(collwatchWork work);

/* ---- Drain and capture ---- */

/* Blocks until all eager work ended before this call, in every group, has finished,
 * and then runs the drain hooks. timeoutMs 0 only looks; a negative one leaves the
 * limit to each work's own timeout. collwatchTimeout, collwatchStalled and
 * collwatchGroupFailed name the work that held it. Succeeds before collwatchInit. */
collwatchStatus collwatchWaitForAllPendingWorks(int64_t timeoutMs);

/* The same wait in slices, for callers that must stay interruptible. Start with
 * *ticket at 0 and pass it again after collwatchTimeout: work submitted since the
 * first slice is not waited for. */
collwatchStatus collwatchWaitInSlices(uint64_t* ticket, int64_t timeoutMs);

/* Call before cudaStreamBeginCapture. Drains as collwatchWaitForAllPendingWorks
 * does, and returns its status. The capture counts as open even if the drain gave
 * up: capturing is still safe for collwatch. `name` is for messages, and may be
 * NULL. Succeeds before collwatchInit. */
collwatchStatus collwatchCaptureBegin(const char* name, int64_t timeoutMs, collwatchCapture* capture);

/* Call after cudaStreamEndCapture and before instantiating, with the graph, or with
 * NULL if the capture failed. Adds two nodes, so that whole replays are watched; the
 * graph stays the caller's. Where one call both ends and instantiates, call this just
 * before it, with the graph from cudaStreamGetCaptureInfo. Does not wait for the GPU. */
collwatchStatus collwatchCaptureEnd(collwatchCapture capture, void* graph);

/* ---- Phases ---- */

/* Declares that this process is busy with `name` ("compiling", "checkpoint") for up
 * to budgetMs, or with COLLWATCH_NO_TIMEOUT until it ends. Its deadlines, and those of
 * ranks that wait for it, are put off until then. Phases may overlap. Before
 * collwatchInit, the two calls initialise and shut down; otherwise neither blocks. */
collwatchStatus collwatchPhaseBegin(const char* name, int64_t budgetMs, collwatchPhase* phase);
collwatchStatus collwatchPhaseEnd(collwatchPhase phase);

/* ---- Looking on ---- */

typedef enum {
  collwatchNoticeWarning = 1,  /* a stall passed warn */
  collwatchNoticeAllClear = 2, /* it ended by itself */
  collwatchNoticeFailure = 3,  /* a timeout, a device fault or an NCCL error */
  collwatchNoticeRelease = 4,  /* abort: `group` has failed, and its owner must release it */
  collwatchNoticeVerdict = 5,  /* a diagnosis across ranks */
  collwatchNoticeSlow = 6,     /* a rank has begun or ceased to hold up the job; nothing is ended */
  collwatchNoticeKindMax = 0x7fffffff
} collwatchNoticeKind;

typedef struct {
  size_t size;
  uint64_t serial;          /* in: the last notice seen, or 0; out: this one */
  collwatchGroup group;     /* 0 if it is about no registered group */
  collwatchNoticeKind kind; /* skip kinds that you do not know */
  int32_t reserved;
  char message[2048];       /* cut to fit */
} collwatchNotice;

/* Blocks until there is a notice after notice->serial. Each caller sees all of
 * the last 256. Returns collwatchTimeout if none came, and collwatchNotInitialized once
 * collwatch has shut down or turned itself off. */
collwatchStatus collwatchNoticeWait(collwatchNotice* notice, int64_t timeoutMs);

typedef struct {
  size_t size;
  const char* kind;        /* such as "absent"; NULL, like the rest, while there is no verdict */
  const char* text;        /* as it is printed */
  const char* json;        /* as from `collwatch diagnose --json` */
  const int32_t* culprits; /* their global ranks, where those are known; never suspects */
  size_t nCulprits;
} collwatchVerdict;

/* The verdict on the job's present stall; collwatchNoticeVerdict tells of a new one. What
 * it points to is never freed or changed. Succeeds before collwatchInit. Does not block. */
collwatchStatus collwatchGetVerdict(collwatchVerdict* verdict);

typedef struct {
  size_t size;
  uint64_t watching;     /* 0 when collwatch is off; the rest is then 0 too */
  uint64_t groups;
  uint64_t pendingWork;  /* eager work and host calls not yet seen to finish */
  uint64_t collectives;  /* finished, eager and replayed */
  uint64_t transfers;    /* finished sends and receives, eager and replayed */
  uint64_t openCaptures;
  uint64_t graphs;       /* watched, and not known to be destroyed */
  uint64_t replays;      /* finished */
  uint64_t warnings;
  uint64_t failures;
  uint64_t action;       /* the collwatchAction in force, whoever chose it */
} collwatchStats;

/* Counts for the process. With a group, pendingWork, collectives and transfers are
 * that group's. Drain first for exact eager counts. Does not block. */
collwatchStatus collwatchGetStats(collwatchGroup group, collwatchStats* stats);

#ifdef __cplusplus
}
#endif

#endif /* COLLWATCH_H_ */
