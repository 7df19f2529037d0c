#ifndef COLLWATCH_HELPER_UNNOTICED_H_
#define COLLWATCH_HELPER_UNNOTICED_H_

typedef struct {
  char** argv;
  char** envp;
  /* Its standard input and output. */
  int input, output;
  /* How long to wait before it is killed. With 0 it is left to run on, and keeps standard error. */
  int limit_ms;
  /* An errno, if it could not be started. */
  int error;
} cw_spawn;

/* Runs a program in a session of its own. Call it with signals blocked. */
void cw_run_unnoticed(cw_spawn* spawn);

#endif
