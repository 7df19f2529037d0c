/* Gives Go the faults of its own code, and the host all others. Go would pass those on itself, but through frames that
 * end a backtrace, and without a handler's flags: a crash under a one-shot handler would repeat for ever. */
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <ucontext.h>

#include "front.h"

static struct {
  int signal;
  struct sigaction host, go;
} faults[] = {{.signal = SIGSEGV}, {.signal = SIGBUS}, {.signal = SIGFPE}};

enum { FAULTS = sizeof faults / sizeof *faults };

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

/* Does what the kernel would have. */
static void deliver(const struct sigaction* action, int signal, siginfo_t* info, ucontext_t* context) {
  if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN || action->sa_flags & SA_RESETHAND) {
    /* The process is about to end, so the kernel can have it back. A fault comes again by itself. */
    sigaction(signal, action, NULL);
    if (info->si_code <= 0) raise(signal);
    return;
  }
  sigset_t mask = action->sa_mask;
  for (int other = 1; other < NSIG; other++)
    if (sigismember(&context->uc_sigmask, other) == 1) sigaddset(&mask, other);
  if (!(action->sa_flags & SA_NODEFER)) sigaddset(&mask, signal);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  if (action->sa_flags & SA_SIGINFO)
    action->sa_sigaction(signal, info, context);
  else
    action->sa_handler(signal);
}

static void route(int signal, siginfo_t* info, void* context) {
  int i = 0;
  while (faults[i].signal != signal) i++;
  if (info->si_code > 0 && is_go_code(interrupted_at(context)))
    faults[i].go.sa_sigaction(signal, info, context);
  else
    deliver(&faults[i].host, signal, info, context);
}

void cw_route_faults(void* library) {
  if (dlinfo(library, RTLD_DI_LINKMAP, &go_library) != 0) return;
  for (int i = 0; i < FAULTS; i++) {
    faults[i].host = cw_host_actions[faults[i].signal];
    sigaction(faults[i].signal, NULL, &faults[i].go);
    struct sigaction routed = faults[i].go;
    routed.sa_sigaction = route;
    /* Another thread of the host may have set a handler meanwhile. */
    if (is_go_code((uintptr_t)faults[i].go.sa_sigaction)) sigaction(faults[i].signal, &routed, NULL);
  }
}
