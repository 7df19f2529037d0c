/* Gives Go the faults of its own code, and the host all others. Go would pass those on itself, but through frames that
 * end a backtrace, and without a handler's flags: a crash under a one-shot handler would repeat for ever. */
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include "front.h"

static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE};

static void (*go_handlers[NSIG])(int, siginfo_t*, void*);
static const struct link_map* go_library;

/* A library's code lies between its base and its dynamic section. */
static bool is_go_code(uintptr_t address) {
  return address >= go_library->l_addr && address < (uintptr_t)go_library->l_ld;
}

static uintptr_t interrupted_at(const ucontext_t* context) {
#ifdef __aarch64__
  return context->uc_mcontext.pc;
#else
  return (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
#endif
}

/* Once collwatch is ending the process, a crash would only cut the hand-off short. The dump of the GPU can cause one. */
static void await_exit(void) {
  enum { LONGEST_ENDING_SECONDS = 60 };
  for (int i = 0; i < LONGEST_ENDING_SECONDS && cw_exiting && cw_state != CW_FORKED; i++) sleep(1);
}

/* Does what the kernel would have. */
static void deliver_to_host(int signal, siginfo_t* info, ucontext_t* context) {
  const struct sigaction* action = &cw_host_actions[signal];
  if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN || action->sa_flags & SA_RESETHAND) {
    /* The process is about to end, so the kernel can have it back. A fault comes again by itself. */
    sigaction(signal, action, NULL);
    if (info->si_code <= 0) raise(signal);
    return;
  }
  sigset_t mask;
  sigorset(&mask, &action->sa_mask, &context->uc_sigmask);
  if (!(action->sa_flags & SA_NODEFER)) sigaddset(&mask, signal);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  if (action->sa_flags & SA_SIGINFO)
    action->sa_sigaction(signal, info, context);
  else
    action->sa_handler(signal);
}

static void route(int signal, siginfo_t* info, void* context) {
  if (info->si_code > 0 && is_go_code(interrupted_at(context))) {
    go_handlers[signal](signal, info, context);
  } else {
    await_exit();
    deliver_to_host(signal, info, context);
  }
}

void cw_route_faults(void* library) {
  if (dlinfo(library, RTLD_DI_LINKMAP, &go_library) != 0) return;
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
    struct sigaction action;
    sigaction(faults[i], NULL, &action);
    /* Another thread of the host may have set a handler meanwhile. */
    if (!is_go_code((uintptr_t)action.sa_sigaction)) continue;
    go_handlers[faults[i]] = action.sa_sigaction;
    action.sa_sigaction = route;
    sigaction(faults[i], &action, NULL);
  }
}
