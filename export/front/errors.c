/* Statuses, their messages, and the checks on structs. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "front.h"

/* Far past any struct that a later version will have: a larger size is garbage. */
enum { LARGEST_STRUCT = 4096 };

static _Thread_local char last_error[2048];

#define NAME(status) [status] = #status
static const char* const status_names[] = {
    NAME(collwatchSuccess),       NAME(collwatchInvalidArgument), NAME(collwatchInvalidHandle),
    NAME(collwatchInvalidUsage),  NAME(collwatchInvalidSetting),  NAME(collwatchNotInitialized),
    NAME(collwatchUnavailable),   NAME(collwatchCudaError),       NAME(collwatchTimeout),
    NAME(collwatchStalled),       NAME(collwatchPendingWork),     NAME(collwatchGroupFailed),
    NAME(collwatchLimitExceeded), NAME(collwatchCommTaken),       NAME(collwatchForkedChild),
    NAME(collwatchInternalError)};

CW_EXPORT const char* collwatchGetStatusName(collwatchStatus status) {
  return (size_t)status < sizeof status_names / sizeof *status_names ? status_names[status] : "unknown status";
}

const char* cw_GetLastError(void) { return last_error; }

collwatchStatus cw_fail(collwatchStatus status, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(last_error, sizeof last_error, format, arguments);
  va_end(arguments);
  return status;
}

void cw_set_error(const char* message) { snprintf(last_error, sizeof last_error, "%s", message); }

/* A file that closes on exec was neither inherited nor put there by dup2: it has only taken the number. */
void cw_print(const char* text, size_t length) {
  if (fcntl(STDERR_FILENO, F_GETFD) != 0) return;
  for (ssize_t n; length > 0 && (n = write(STDERR_FILENO, text, length)) > 0; length -= (size_t)n) text += n;
}

void cw_print_error(const char* introduction) {
  char line[sizeof last_error + 256];
  snprintf(line, sizeof line, "collwatch: note: %s: %s\n", introduction, last_error);
  cw_print(line, strlen(line));
}

collwatchStatus cw_check_size(const char* type, size_t size, size_t known) {
  if (size >= known && size <= LARGEST_STRUCT && size % sizeof(size_t) == 0) return collwatchSuccess;
  return cw_fail(collwatchInvalidArgument, "%s.size is %zu; set it to sizeof(%s), which is %zu", type, size, type,
                 known);
}

collwatchStatus cw_read_struct(const char* type, const void* from, void* to, size_t known) {
  size_t size = *(const size_t*)from;
  collwatchStatus status = cw_check_size(type, size, known);
  if (status) return status;
  for (size_t i = known; i < size; i++) {
    if (((const char*)from)[i] == 0) continue;
    return cw_fail(collwatchInvalidArgument,
                   "%s.size is %zu, and it sets fields past the %zu bytes that this library knows", type, size, known);
  }
  memcpy(to, from, known);
  return collwatchSuccess;
}
