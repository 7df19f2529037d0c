/* Passes the header's structs across the ABI, then hangs in a host call. */
#include <collwatch.h>
#include <stdio.h>
#include <unistd.h>

static int countDrain(void* user, int64_t timeoutMs) {
  (void)timeoutMs;
  ++*(int*)user;
  return 0;
}

int main(void) {
  int drains = 0;
  collwatchConfig config = {.size = sizeof config, .timeoutMs = 300};
  collwatchGroupConfig groupConfig = {
      .size = sizeof groupConfig, .name = "tp", .nRanks = 1, .drainHook = countDrain, .user = &drains};
  collwatchStats stats = {.size = sizeof stats};
  collwatchNotice notice = {.size = sizeof notice};
  collwatchGroup group;
  collwatchWork work;

  if (collwatchInit(&config) || collwatchGroupRegister(&groupConfig, &group) ||
      collwatchWaitForAllPendingWorks(COLLWATCH_NO_TIMEOUT) || collwatchGetStats(0, &stats) ||
      collwatchNoticeWait(&notice, 0) != collwatchTimeout) {
    fprintf(stderr, "%s\n", collwatchGetLastError());
    return 1;
  }
  printf("groups=%d\ndrains=%d\n", (int)stats.groups, drains);
  fflush(stdout);
  if (collwatchHostCallBegin(group, "connect", &work)) return 1;
  pause();
  return 0;
}
