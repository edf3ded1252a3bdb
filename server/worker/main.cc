#include "kernels/cpu/cpu_device.h"
#include "server/worker/worker_main.h"

int main(int argc, char** argv) {
  return kjudge::WorkerMain(argc, argv, {{"cpu", kjudge::MakeCpuDevice}});
}
