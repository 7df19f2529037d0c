/* What Go cannot do: see the state that the process started in, and hand it on. */
#ifndef COLLWATCH_RUN_PROCESS_H_
#define COLLWATCH_RUN_PROCESS_H_

#include <sys/types.h>

/* Starts a command with the signal mask, ignored signals and open-file limit that
 * this process started with. It is killed when the calling thread ends. If it cannot
 * be executed, its errno is written to `errors`. Returns its pid, or -1. */
pid_t cw_start_command(char* const* argv, char* const* envp, int errors);

/* Starts a process that blocks every signal. For each signal number that it reads
 * from `line`, it answers whether it has that signal too, or gets it within waitMs.
 * The title is its command line. */
pid_t cw_start_witness(int line, int otherEnd, int waitMs, const char* title);

/* Raises a signal with its default action, but leaves no core dump. */
void cw_raise_default(int number);

#endif
