/* A libcuda.so.1 that lacks nearly every symbol. */
int cuInit(unsigned flags) { return (int)flags; }
