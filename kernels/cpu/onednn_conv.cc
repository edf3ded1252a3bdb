#include "kernels/cpu/conv_input.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/onednn_conv.source_hash.h"
#include "kernels/cpu/simd/pair_math.h"
#include "kernels/cpu/workspace.h"

namespace kjudge {
namespace {

using DnnlLayout = dnnl::memory::desc;

// The operands of one image are copied into the layouts that the library likes, and its result
// out of one. The filters are copied at each call, since they may have been trained meanwhile.
class OneDnnConvPlan {
 public:
  static constexpr int64_t kMostImage = 1 << 22;

  explicit OneDnnConvPlan(const CheckedProblem& problem) {
    const ConvShape s = ConvShapeOf(problem);
    const Operand& x = problem.inputs()[0];
    const Dims& w = problem.inputs()[1].shape;
    using Tag = dnnl::memory::format_tag;
    using Type = dnnl::memory::data_type;
    const Type type = x.dtype == DType::kBF16 ? Type::bf16 : Type::f32;
    const DnnlLayout input({1, s.channels, s.y.input, s.x.input}, type, Tag::nchw);
    const DnnlLayout filters({w.begin(), w.end()}, type, Tag::oihw);
    const DnnlLayout output({1, s.filters, s.y.output, s.x.output}, type,
                            s.channels_last ? Tag::nhwc : Tag::nchw);
    const auto any = [type](const DnnlLayout& like) {
      return DnnlLayout(like.dims(), type, Tag::any);
    };
    if (problem.inputs().size() > 2) bias_ = DnnlLayout({s.filters}, type, Tag::x);
    const dnnl::memory::dims padding = {s.y.padding, s.x.padding};
    const dnnl::convolution_forward::primitive_desc chosen({dnnl::prop_kind::forward_inference,
                                                            dnnl::algorithm::convolution_direct,
                                                            any(input),
                                                            any(filters),
                                                            bias_,
                                                            any(output),
                                                            {s.y.stride, s.x.stride},
                                                            {s.y.dilation - 1, s.x.dilation - 1},
                                                            padding,
                                                            padding},
                                                           WithOwnScratch(), engine_);
    convolve_ = dnnl::convolution_forward(chosen);
    input_ = Stage(input, chosen.src_desc(), /*is_read=*/true);
    filters_ = Stage(filters, chosen.weights_desc(), /*is_read=*/true);
    output_ = Stage(output, chosen.dst_desc(), /*is_read=*/false);
    scratch_ = chosen.scratchpad_desc();
    scratch_at_ = layout_.Add(static_cast<int64_t>(scratch_.get_size()));
    images_ = x.shape[0];
  }

  int64_t workspace_bytes() const { return layout_.bytes(); }

  void Run(const KernelArguments& arguments, std::byte* workspace) const {
    dnnl::stream stream(engine_);
    // The library takes its inputs as non-const, and does not write them.
    const auto wrap = [this](const DnnlLayout& layout, const void* data) {
      return dnnl::memory(layout, engine_, const_cast<void*>(data));
    };
    const auto of_image = [&](const Staged& staged, const void* data, int64_t image) {
      return wrap(staged.ours, Advance(data, image * static_cast<int64_t>(staged.ours.get_size())));
    };
    const auto copy = [&](const Staged& staged, dnnl::memory from, dnnl::memory to) {
      staged.copy.execute(stream, from, to);
    };
    std::unordered_map<int, dnnl::memory> staged = {
        {DNNL_ARG_SRC, wrap(input_.theirs, workspace + input_.at)},
        {DNNL_ARG_WEIGHTS, wrap(filters_.theirs, workspace + filters_.at)},
        {DNNL_ARG_DST, wrap(output_.theirs, workspace + output_.at)},
        {DNNL_ARG_SCRATCHPAD, wrap(scratch_, workspace + scratch_at_)}};
    if (!bias_.is_zero()) staged[DNNL_ARG_BIAS] = wrap(bias_, arguments.inputs[2]);
    copy(filters_, wrap(filters_.ours, arguments.inputs[1]), staged[DNNL_ARG_WEIGHTS]);
    for (int64_t image = 0; image < images_; ++image) {
      copy(input_, of_image(input_, arguments.inputs[0], image), staged[DNNL_ARG_SRC]);
      convolve_.execute(stream, staged);
      copy(output_, staged[DNNL_ARG_DST], of_image(output_, arguments.output, image));
    }
  }

 private:
  struct Staged {
    DnnlLayout ours;
    DnnlLayout theirs;
    dnnl::reorder copy;
    int64_t at = 0;
  };

  Staged Stage(const DnnlLayout& ours, const DnnlLayout& theirs, bool is_read) {
    const dnnl::reorder copy(dnnl::reorder::primitive_desc(engine_, is_read ? ours : theirs,
                                                           engine_, is_read ? theirs : ours));
    return {ours, theirs, copy, layout_.Add(static_cast<int64_t>(theirs.get_size()))};
  }

  int64_t images_ = 0;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::convolution_forward convolve_;
  WorkspaceLayout layout_;
  Staged input_;
  Staged filters_;
  Staged output_;
  DnnlLayout bias_;
  DnnlLayout scratch_;
  int64_t scratch_at_ = 0;
};

}  // namespace

void AddOneDnnConvKernels(int threads, Registry& registry) {
  for (const DTypes& dtypes : ConvSignatures()) {
    if (dtypes[0] != DType::kF32 && !MultipliesPairsOf(dtypes[0])) continue;
    KernelInfo info = ConvVariant(OneDnnOrigin(kOnednnConvSourceHash), dtypes, "conv", threads);
    // With fewer filters, most of each of the library's blocks would be padding.
    info.shape_limits = {AtMost("groups", 1), AtLeast("filters_a_group", 8), AtLeast("smallest", 1),
                         AtMost("image", OneDnnConvPlan::kMostImage), AtMost("channels_last", 1)};
    // With fewer it pairs taps with zeros, and so turns an infinity into NaN.
    if (dtypes[0] == DType::kBF16) info.shape_limits.push_back(AtLeast("channels_a_group", 8));
    info.layout_limits.push_back({0, Layout::kContiguous});
    info.workspace_bytes = kOneDnnWorkspaceBytes;
    info.cost.call_ns = 10'000;
    registry.Add({std::move(info), [=](const CheckedProblem& problem) {
                    return OneDnnLaunch<OneDnnConvPlan>(problem, threads);
                  }});
  }
}

}  // namespace kjudge
