// Knows nothing of collwatch, and is linked with the static CUDA runtime. Of two ranks, the second
// stops after nine replays. It declares the little of NCCL that it uses, so it needs no nccl.h.
#include <cuda_runtime.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

struct ncclUniqueId {
  char internal[128];
};
extern "C" {
int ncclGetUniqueId(ncclUniqueId* id);
int ncclCommInitRank(void** comm, int size, ncclUniqueId id, int rank);
int ncclAllReduce(const void* in, void* out, size_t count, int type, int op, void* comm, cudaStream_t stream);
}
constexpr int ncclFloat = 7, ncclSum = 0, count = 256;

#define CHECK(call)                                            \
  if (const int error = (call)) {                              \
    std::fprintf(stderr, "%s failed with %d\n", #call, error); \
    std::exit(1);                                              \
  }

__global__ void halve(float* data) { data[threadIdx.x] /= 2; }

static ncclUniqueId shareId(int rank) {
  const std::string path = std::string(std::getenv("RENDEZVOUS_DIR")) + "/id", draft = path + ".draft";
  ncclUniqueId id;
  if (rank == 0) CHECK(ncclGetUniqueId(&id));
  std::FILE* file = nullptr;
  while ((file = rank == 0 ? std::fopen(draft.c_str(), "w") : std::fopen(path.c_str(), "r")) == nullptr) usleep(1000);
  CHECK((rank == 0 ? std::fwrite(&id, sizeof id, 1, file) : std::fread(&id, sizeof id, 1, file)) != 1);
  std::fclose(file);
  if (rank == 0) CHECK(std::rename(draft.c_str(), path.c_str()));
  return id;
}

int main() {
  const int rank = std::atoi(std::getenv("RANK"));
  void* comm;
  float* data;
  cudaStream_t stream;
  CHECK(cudaSetDevice(std::atoi(std::getenv("LOCAL_RANK"))));
  CHECK(cudaMalloc(&data, count * sizeof(float)));
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CHECK(ncclCommInitRank(&comm, 2, shareId(rank), rank));
  const auto step = [&] {
    halve<<<1, count, 0, stream>>>(data);
    CHECK(ncclAllReduce(data, data, count, ncclFloat, ncclSum, comm, stream));
  };
  step();

  cudaGraph_t graph;
  cudaGraphExec_t exec;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  step();
  step();
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiateWithFlags(&exec, graph, 0));
  for (int replay = 1; replay <= 9; ++replay) CHECK(cudaGraphLaunch(exec, stream));
  CHECK(cudaStreamSynchronize(stream));

  if (rank == 0) {
    const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
    std::printf("stuck_at=%f\n", now.count());
    std::fflush(stdout);
    CHECK(cudaGraphLaunch(exec, stream));
  }
  for (;;) pause();
}
