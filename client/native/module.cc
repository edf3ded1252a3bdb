// The Python module kjudge_kernels. client/python/kjudge/_local/native.py has its types.

#include <dlfcn.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <pthread.h>

#include "client/native/descriptions.h"
#include "client/native/warm_calls.h"
#include "kernels/backends.h"
#include "kernels/core/spelling.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cpu/eviction.h"
#include "kernels/judge/edge_check.h"
#include "kernels/judge/first_run.h"
#include "kernels/judge/workbench.h"
#include "kernels/runtime/found_kernels.h"
#include "kernels/runtime/transfers.h"

namespace kjudge {
namespace {

using Addresses = std::vector<uintptr_t>;

std::byte* PointerAt(uintptr_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

std::vector<const std::byte*> PointersAt(const Addresses& addresses) {
  std::vector<const std::byte*> pointers(addresses.size());
  std::ranges::transform(addresses, pointers.begin(), PointerAt);
  return pointers;
}

template <typename Check>
nb::dict VerdictOf(const Check& check) {
  return FieldsOf(ValueOrRaise(WithoutGil(check)));
}

struct LinkedDevice {
  // With `threads`, a CPU has only kernels of so many threads and of one, since OpenMP ends the
  // threads that a smaller team does not use.
  LinkedDevice(const std::string& name, int threads) {
    if (threads == 0) {
      device = ValueOrRaise(WithoutGil([&] { return OpenDevice(BuiltInBackends(), name); }));
    } else {
      device = MakeCpuDevice(threads == 1 ? std::vector{1} : std::vector{1, threads});
    }
  }

  // Of one op, or with no name of all.
  nb::list Kernels(const std::string& op) const {
    nb::list kernels;
    for (const Kernel& kernel : device->registry().kernels()) {
      if (op.empty() || kernel.info.id.op == op) kernels.append(FieldsOf(kernel.info));
    }
    return kernels;
  }

  // The revision of each kernel that can take the problem, by its name.
  nb::dict Offers(const std::string& line) const {
    const CheckedProblem problem = ValueOrRaise(ParseProblem(line));
    const DTypes dtypes = problem.dtypes();
    nb::dict offers;
    for (const Kernel& kernel : device->registry().kernels()) {
      const KernelInfo& info = kernel.info;
      if (info.id.op == problem.op() && info.id.dtypes == dtypes && WithinLimits(info, problem))
        offers[info.name.c_str()] = info.id.kernel_revision_hash;
    }
    return offers;
  }

  // Null if that revision is not linked in, or cannot take the problem.
  std::shared_ptr<LinkedPlan> Plan(const std::string& line, const std::string& name,
                                   uint64_t revision) const {
    CheckedProblem problem = ValueOrRaise(ParseProblem(line));
    const ImplId id{device->device_class().backend, problem.op(), problem.dtypes(),
                    name.substr(0, name.find('/')), revision};
    std::optional<Kernel> kernel = ResolveKernel(device->registry(), id, name);
    if (!kernel || !WithinLimits(kernel->info, problem)) return nullptr;
    absl::StatusOr<BoundKernel> bound = BoundKernel::Bind(*device, *kernel, problem);
    if (absl::IsUnimplemented(bound.status())) return nullptr;
    return std::make_shared<LinkedPlan>(device, *std::move(kernel), std::move(problem),
                                        ValueOrRaise(std::move(bound)));
  }

  std::shared_ptr<const Device> device;
};

// The Judge's seeded operands for one problem, which several kernels can be verified on.
struct SeededProblem {
  explicit SeededProblem(const std::string& line)
      : scratch(ValueOrRaise(Scratch::For(ValueOrRaise(ParseProblem(line)), 1))) {}
  SeededProblem(const SeededProblem&) = delete;

  absl::StatusOr<Verdict> Verify(const LinkedPlan& plan) {
    KJ_ASSIGN_OR_RETURN(BoundKernel bound,
                        BoundKernel::Bind(plan.device(), plan.kernel(), plan.problem()));
    KJ_ASSIGN_OR_RETURN(Workbench bench, Workbench::For(plan.device(), scratch));
    return bench.Verify(bound, plan.kernel().info.error_bound);
  }

  Scratch scratch;
};

// libgomp's threads do not survive a fork, and a child would wait for them for ever. Once they
// are ended, both processes start new ones when they need them.
void EndOpenMpThreads() {
  constexpr int kSoftPause = 1;
  using Pause = int (*)(int);
  static const auto kPause = reinterpret_cast<Pause>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));
  if (kPause != nullptr) kPause(kSoftPause);
}

void DefineDevice(nb::module_& module) {
  nb::class_<LinkedDevice>(module, "Device")
      .def(nb::init<const std::string&, int>())
      .def("device_class", [](const LinkedDevice& d) { return FieldsOf(d.device->device_class()); })
      .def("calibrate",
           [](const LinkedDevice& d) {
             return FieldsOf(ValueOrRaise(
                 WithoutGil([&] { return MeasureTransfers(*d.device, d.device->Calibrate()); })));
           })
      .def("kernels", &LinkedDevice::Kernels)
      .def("offers", &LinkedDevice::Offers)
      .def("plan", &LinkedDevice::Plan);
}

void DefinePlan(nb::module_& module) {
  nb::class_<LinkedPlan>(module, "Plan")
      .def("run", [](LinkedPlan& plan, const Addresses& inputs, uintptr_t output,
                     uintptr_t stream) { plan.Run(PointersAt(inputs), PointerAt(output), stream); })
      .def("overlaps",
           [](const LinkedPlan& plan, const Addresses& inputs, uintptr_t output) {
             return plan.Overlaps(PointersAt(inputs), PointerAt(output));
           })
      .def("copies_inputs",
           [](const LinkedPlan& p) { return InputsToFix(p.kernel().info, p.problem()) != 0; })
      .def("check_edges",
           [](const LinkedPlan& p) {
             return VerdictOf([&] { return CheckEdges(p.device(), p.kernel(), p.problem()); });
           })
      .def("verify",
           [](const LinkedPlan& plan, SeededProblem& seeded) {
             return VerdictOf([&] { return seeded.Verify(plan); });
           })
      .def("check_run",
           [](const LinkedPlan& p, const Addresses& inputs, uintptr_t output, int64_t run_ns) {
             const LinkedPlan::Buffers buffers = p.BuffersOf(PointersAt(inputs));
             return VerdictOf([&] {
               return CheckFirstRun(p.device(), p.kernel(), p.problem(), buffers, PointerAt(output),
                                    std::chrono::nanoseconds(run_ns));
             });
           });
}

void DefineWarmCalls(nb::module_& module) {
  nb::class_<WarmCalls>(module, "WarmCalls")
      .def(nb::init<nb::dict, bool>())
      .def(
          "learn",
          [](WarmCalls& calls, nb::handle type, nb::object to_capsule) {
            calls.reader().Learn(type, std::move(to_capsule));
          },
          nb::arg(), nb::arg().none())
      .def(
          "put",
          [](WarmCalls& calls, int64_t context, nb::handle out, const nb::tuple& tensors,
             std::shared_ptr<LinkedPlan> plan, const nb::tuple& rest) {
            calls.Put(context, out, tensors, {std::move(plan), rest[0], rest[1], rest[2], rest[3]});
          },
          nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg())
      .def("run", &WarmCalls::Run, nb::arg(), nb::arg().none(), nb::arg());
}

void DefineModule(nb::module_& module) {
  nb::set_leak_warnings(false);  // Clients live until the process ends.
  pthread_atfork(EndOpenMpThreads, nullptr, nullptr);
  module.attr("version") = KJUDGE_VERSION;
  module.def("output_of", [](const std::string& line) {
    const Operand output = ValueOrRaise(ParseProblem(line)).output();
    return nb::make_tuple(std::string(NameOf(output.dtype)),
                          std::vector<int64_t>(output.shape.begin(), output.shape.end()));
  });
  module.def("evict",
             [](uintptr_t address, size_t bytes) { EvictFromCaches({PointerAt(address), bytes}); });
  nb::class_<SeededProblem>(module, "SeededProblem").def(nb::init<const std::string&>());
  DefinePlan(module);
  DefineDevice(module);
  DefineWarmCalls(module);
}

}  // namespace
}  // namespace kjudge

NB_MODULE(kjudge_kernels, module) { kjudge::DefineModule(module); }  // NOLINT
