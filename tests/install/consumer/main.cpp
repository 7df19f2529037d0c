// main.c, through the C++ owners.
#include <unistd.h>

#include <collwatch.hpp>
#include <iostream>

int main() {
  int drains = 0;
  collwatch::Config config;
  config.timeout = collwatch::Milliseconds(300);
  const collwatch::Watchdog watchdog(config);

  collwatch::GroupConfig groupConfig;
  groupConfig.name = "tp";
  groupConfig.drainHook = [&drains](collwatch::Milliseconds) { return ++drains > 0; };
  const collwatch::Group group(groupConfig);

  if (!collwatch::waitForAllPendingWorks().ok()) return 1;
  std::cout << "groups=" << collwatch::stats().groups << "\ndrains=" << drains << std::endl;
  const collwatch::HostCall call(group, "connect");
  pause();
}
