/* Checks for the C programs that hold the library to its header. */
#ifndef CONTRACT_EXPECT_H_
#define CONTRACT_EXPECT_H_

#include <stdio.h>
#include <string.h>

#include "collwatch.h"

static int failures;

#define EXPECT(condition) \
  ((condition) ? (void)0 : (void)(++failures, printf("line %d: expected %s\n", __LINE__, #condition)))

#define SUCCEEDS(call) expectStatus(call, collwatchSuccess, "", __LINE__)

/* The message must hold `cause`, in any letter case. */
#define FAILS(call, status, cause) expectStatus(call, status, cause, __LINE__)

static inline void expectStatus(collwatchStatus got, collwatchStatus wanted, const char* cause, int line) {
  const char* message = collwatchGetLastError();
  if (got == wanted && (got == collwatchSuccess || (*message != '\0' && strcasestr(message, cause)))) return;
  ++failures;
  printf("line %d: expected %s about \"%s\", but got %s: %s\n", line, collwatchGetStatusName(wanted), cause,
         collwatchGetStatusName(got), message);
}

static inline collwatchGroupConfig groupOfOne(const char* name) {
  return (collwatchGroupConfig){.size = sizeof(collwatchGroupConfig), .name = name, .nRanks = 1};
}

static const collwatchOp allReduce = {.size = sizeof(collwatchOp), .kind = collwatchOpAllReduce};

#endif
