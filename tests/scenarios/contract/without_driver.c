/* A program with no CUDA in it. `without_driver CAUSE` expects GPU work to be refused for that
 * cause; with no argument it only reports what collwatchInit says to the settings. */
#include "expect.h"

int main(int argc, char** argv) {
  collwatchGroupConfig config = groupOfOne("world");
  collwatchGroup group = 0;
  collwatchWork work = 0;

  const collwatchStatus status = collwatchInit(NULL);
  printf("status=%d\nmessage=%s\n", status, collwatchGetLastError());
  if (argc < 2) return 0;

  SUCCEEDS(status);
  SUCCEEDS(collwatchGroupRegister(&config, &group));
  FAILS(collwatchWorkBegin(group, NULL, &allReduce, 1, &work), collwatchUnavailable, argv[1]);
  EXPECT(work == 0);
  SUCCEEDS(collwatchHostCallBegin(group, "rendezvous", &work));
  SUCCEEDS(collwatchWorkEnd(work));
  SUCCEEDS(collwatchWaitForAllPendingWorks(-1));
  SUCCEEDS(collwatchShutdown());
  return failures;
}
