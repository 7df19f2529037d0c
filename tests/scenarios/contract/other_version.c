/* Preloaded, this makes the library claim a major version that no header has. */
int collwatchGetVersion(void) { return 20000; }
