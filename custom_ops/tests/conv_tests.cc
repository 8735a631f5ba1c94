// Convolutions in every scheme, against plain loops in float64.
#include "conv/bands.h"
#include "conv/convolution.h"
#include "tests/runner.h"

namespace poolsmith::tests {
namespace {

using conv::for_each_index, conv::Index, conv::kAxes, conv::offset_of, conv::PadMode, conv::volume;

// -x on the way in. On the way out, (sum + 2 * bias + residual) * 2, with a bias for each channel.
constexpr char kPrologue[] = "version 1;input 0 1;neg 0;output 1 1";
constexpr char kEpilogue[] =
    "version 1;input 0 1;input 2 1;unsqueeze 1 -3 -2 -1;input 3 1;constant 1073741824;"
    "mul 2 4;add_add 0 5 3;mul 6 4;output 7 1";

struct Case {
  explicit Case(Chance& chance)
      : channels{chance.among({1, 1, 2}), chance.size(20), chance.size(chance.one_in(4) ? 81 : 20)},
        batch(chance.between(1, 2)),
        pad_mode(chance.among(
            {PadMode::kZeros, PadMode::kZeros, PadMode::kReflect, PadMode::kEdge, PadMode::kWrap})),
        has_maps(chance.one_in(2)) {
    const int rank = chance.among({1, 1, 2, 2, 3});
    for (int i = kAxes - rank; i < kAxes; ++i) {
      Window window{chance.between(1, rank == 1 ? 11 : 6 - rank), chance.among({1, 1, 2, 3})};
      if (window.stride == 1) window.dilation = chance.among({1, 1, 2, rank == 1 ? 101 : 3});
      const int64_t extent = (window.kernel - 1) * window.dilation + 1;
      window.pad_begin = chance.between(0, extent);
      window.pad_end = chance.between(0, rank == 3 ? 1 : extent);
      const int64_t least = std::max<int64_t>(1, extent - window.pad_begin - window.pad_end);
      axes[i] = Axis::sliding(window, least + chance.between(0, rank == 1 ? 150 : 14 - 4 * rank));
      const int64_t most_points = conv::kMaxPoints + 2 - 2 * rank;
      const int64_t taps =
          chance.between(1, std::min(most_points, ceil_div(window.kernel, window.stride)));
      scheme[i] = {window.kernel, window.stride, chance.between(1, most_points + 1 - taps), taps};
    }
  }

  // -1 for a zero.
  int64_t source(int64_t at, const Axis& axis) const {
    while (at < 0 || at >= axis.in) {
      if (pad_mode == PadMode::kZeros) return -1;
      if (pad_mode == PadMode::kEdge || axis.in == 1)
        return std::clamp<int64_t>(at, 0, axis.in - 1);
      if (pad_mode == PadMode::kWrap) at += at < 0 ? axis.in : -axis.in;
      if (pad_mode == PadMode::kReflect) at = at < 0 ? -at : 2 * (axis.in - 1) - at;
    }
    return at;
  }

  conv::Channels channels;
  int64_t batch;
  PadMode pad_mode;
  bool has_maps;
  conv::PerAxis<Axis> axes;
  conv::PerAxis<conv::AxisScheme> scheme;
};

bool convolutions_match_loops(const Runner& runner, Chance& chance) {
  const Case given(chance);
  const conv::Scheme scheme(given.scheme);
  const auto [groups, in, out] = given.channels;
  conv::Job job{nullptr, nullptr, given.batch, given.axes, given.pad_mode};
  const int64_t cells = volume(job.in()), results = volume(job.out()), taps = volume(scheme.kernel);
  const int64_t x_size = given.batch * groups * in * cells,
                y_size = given.batch * groups * out * results;
  const Sample x(DType::kFloat, x_size, chance), w(DType::kFloat, groups * out * in * taps, chance);
  const Sample bias(DType::kFloat, groups * out, chance), residual(DType::kFloat, y_size, chance);
  const Sample y(DType::kFloat, y_size);
  const bool is_flat = chance.one_in(6);
  for (int64_t i = 0; i < x_size && is_flat; ++i) x.as<float>()[i] = x[i - i % cells];
  if (chance.one_in(2))
    x.as<float>()[chance.between(0, x_size - 1)] = chance.among({NAN, INFINITY, 1e9f});
  job.x = x.as<float>();
  job.y = y.as<float>();

  const conv::Kernels& kernels = runner.set.convolution;
  if (given.has_maps) {
    const auto shaped = [&](int64_t channels, const Index& sizes) {
      return region::Argument{
          DType::kFloat, {given.batch, groups * channels, sizes[0], sizes[1], sizes[2]}, {}};
    };
    const region::Argument whole = shaped(out, job.out()),
                           vector{DType::kFloat, {groups * out}, {}};
    job.prologue = {
        kernels.region, conv::parse_maps("prologue", kPrologue), {shaped(in, job.in())}, {}};
    job.epilogue = {kernels.region,
                    conv::parse_maps("epilogue", kEpilogue),
                    {whole, {}, vector, whole},
                    {nullptr, nullptr, bias.as<float>(), residual.as<float>()}};
  }
  // The first run counts the threads, and the second deals its tiles out to them.
  const conv::Convolution convolution(kernels, scheme, given.channels, w.as<float>());
  convolution.run(job, w.as<float>(), runner.threads);
  const std::vector<float> first(job.y, job.y + y_size);
  std::fill_n(job.y, y_size, 0.5f);
  convolution.run(job, w.as<float>(), runner.threads);
  const auto is_same = [](float a, float b) { return a == b || (a != a && b != b); };

  bool holds = std::equal(first.begin(), first.end(), job.y, is_same);
  std::vector<double> window(in * taps);
  for_each_index({given.batch, groups, 1}, [&](const Index& image) {
    const int64_t group = image[1], number = image[0] * groups + group;
    for_each_index(job.out(), [&](const Index& result) {
      for_each_index(scheme.kernel, [&](const Index& tap) {
        Index at;
        for (int i = 0; i < kAxes; ++i)
          at[i] = given.source(job.axes[i].start(result[i]) + tap[i] * job.axes[i].dilation,
                               job.axes[i]);
        const bool is_zero = *std::min_element(at.begin(), at.end()) < 0;
        for (int64_t c = 0; c < in; ++c)
          window[c * taps + offset_of(tap, scheme.kernel)] =
              is_zero ? 0 : x[(number * in + c) * cells + offset_of(at, job.in())];
      });
      for (int64_t m = 0; m < out; ++m) {
        const double* const cell = window.data();
        const float* const weight = w.as<float>() + (group * out + m) * in * taps;
        double sum = 0, scale = 1e4;
        for (int64_t k = 0; k < in * taps; ++k) {
          sum += cell[k] * weight[k];
          scale += std::fabs(cell[k]) * 100;
        }
        const int64_t i = (number * out + m) * results + offset_of(result, job.out());
        holds &= y.holds(
            i, given.has_maps ? (2 * bias[group * out + m] - sum + residual[i]) * 2 : sum, scale);
      }
    });
  });
  return holds;
}

// Where each tile starts, with its group and image.
std::vector<std::array<int64_t, 5>> tiles_in(const std::vector<conv::Band>& bands, int64_t span) {
  std::vector<std::array<int64_t, 5>> tiles;
  for (const conv::Band& band : bands) {
    for_each_index({1, band.runs, band.length}, [&](const Index& tile) {
      const auto [z, y, x] = band.origin;
      tiles.push_back({band.group, band.batch, z, y, x + tile[1] * span + tile[2]});
    });
  }
  return tiles;
}

bool blocks_hold_each_tile_once(const Runner& runner, Chance& chance) {
  const Case given(chance);
  const conv::Scheme scheme(given.scheme);
  const auto [groups, in, out] = given.channels;
  const std::vector<float> weights(groups * out * in * volume(scheme.kernel));
  const conv::Filter filter(runner.set.convolution, scheme, given.channels, weights.data());
  const conv::Job job{nullptr, nullptr, given.batch, given.axes};
  const std::vector<conv::Band> bands = conv::all_bands(job, filter);
  const conv::Blocks blocks = conv::blocks_of(bands, job, filter, chance.between(1, 16));
  std::vector<conv::Band> cut;
  for (const conv::Block& block : blocks.all) {
    for (const conv::Band& band : block.bands) {
      if (band.group != block.bands[0].group) return false;
      cut.push_back(band);
    }
  }
  const int64_t span = scheme.tile[conv::kWidth] * job.axes[conv::kWidth].dilation;
  return tiles_in(cut, span) == tiles_in(bands, span);
}

const Test kTests[] = {{"convolutions", convolutions_match_loops, 120},
                       {"blocks of tiles", blocks_hold_each_tile_once, 200}};

}  // namespace
}  // namespace poolsmith::tests
