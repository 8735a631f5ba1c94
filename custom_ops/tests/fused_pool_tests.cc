// The fused operators that are built on pools.
#include "tests/runner.h"
#include "tests/windows.h"

namespace poolsmith::tests {
namespace {

PoolGeometry any_pool(Chance& chance) {
  return chance.one_in(6) ? random_centred_pool(chance)
                          : random_pool(chance, chance.among({1, 2, 2, 3}), false);
}

// Few planes or many, that keep their size.
PoolGeometry same_size_pool(Chance& chance) {
  if (chance.one_in(2)) return random_centred_pool(chance);
  const Window window{chance.among({2, 3, 3, 5, 9}), 1, 1, 0, 0, Padding::kSameUpper};
  return {chance.size(6),
          {},
          Axis::sliding(window, chance.size(40)),
          Axis::sliding(window, chance.size(140)),
          1};
}

PoolKind any_mean(Chance& chance) {
  return chance.among({PoolKind::kMean, PoolKind::kMeanWithPads});
}

// The mean of term(offset) over the window of output `index`.
template <class F>
double mean_of(const PoolGeometry& g, PoolKind kind, int64_t index, const F& term) {
  double total = 0;
  const Windowed counts = visit_window(g, index, [&](int64_t cell) { total += term(cell); });
  return total / (kind == PoolKind::kMean ? counts.cells : counts.padded_cells);
}

double largest(const PoolGeometry& g, const Sample& x, int64_t index, double sign = 1) {
  double peak = -INFINITY;
  visit_window(g, index, [&](int64_t cell) { peak = larger(peak, sign * x[cell]); });
  return peak;
}

PoolJob job_of(const PoolGeometry& g, const Sample& x, const Sample& y, PoolKind kind,
               WithInput with_input = WithInput::kNothing, Power power = {}, Root root = {}) {
  return {{x.input(), y.output(), power, root}, kind, with_input, g.simplified()};
}

bool min_pool(const Runner& run, Chance& chance) {
  const PoolGeometry g = any_pool(chance);
  const DType type = chance.among({DType::kFloat, DType::kFloat, DType::kHalf, DType::kDouble});
  const Sample x(type, g.input_elements(), chance, chance.one_in(4)), y(type, g.output_elements());
  run(job_of(g, x, y, PoolKind::kMin));
  return y.holds_everywhere([&](int64_t i) { return -largest(g, x, i, -1); });
}

bool dilate_mask(const Runner& run, Chance& chance) {
  const PoolGeometry g = any_pool(chance);
  const Sample x(DType::kBool, g.input_elements(), chance), y(DType::kBool, g.output_elements());
  run(job_of(g, x, y, PoolKind::kMax));
  return y.holds_everywhere([&](int64_t i) { return largest(g, x, i) > 0; });
}

bool peak_mask(const Runner& run, Chance& chance) {
  const PoolGeometry g = same_size_pool(chance);
  const Sample x(DType::kFloat, g.input_elements(), chance, chance.one_in(4)),
      y(DType::kBool, g.output_elements());
  run(job_of(g, x, y, PoolKind::kMax, WithInput::kEqual));
  return y.holds_everywhere([&](int64_t i) { return largest(g, x, i) == x[i]; });
}

bool mean_minus_input(const Runner& run, Chance& chance) {
  const PoolGeometry g = same_size_pool(chance);
  const PoolKind kind = any_mean(chance);
  const Sample x(DType::kFloat, g.input_elements(), chance, chance.one_in(4)),
      y(DType::kFloat, g.output_elements());
  run(job_of(g, x, y, kind, WithInput::kSubtract));
  return y.holds_everywhere(
      [&](int64_t i) { return mean_of(g, kind, i, [&](int64_t cell) { return x[cell]; }) - x[i]; });
}

// RootMeanSquarePool and PowerMeanPool.
bool power_mean(const Runner& run, Chance& chance) {
  const PoolGeometry g = any_pool(chance);
  const PoolKind kind = any_mean(chance);
  const double p = chance.among({2.0, 2.0, 3.0, 2.5}), gain = chance.among({1, 1, 9});
  const Sample x(DType::kFloat, g.input_elements(), chance, chance.one_in(4)),
      y(DType::kFloat, g.output_elements());
  const auto power = [&](int64_t cell) { return std::pow(std::fabs(x[cell]), p); };
  run(job_of(g, x, y, kind, WithInput::kNothing, {p, p != 2}, {1 / p, gain}));
  return y.holds_everywhere(
      [&](int64_t i) { return std::pow(gain * mean_of(g, kind, i, power), 1 / p); });
}

bool lrn(const Runner& run, Chance& chance) {
  const int64_t size = chance.among({1, 4, 5, 9});
  const Axis channels = Axis::sliding({size, 1, 1, (size - 1) / 2, size / 2}, chance.size(40));
  const PoolGeometry g = PoolGeometry::of(2, &channels, 1, chance.size(200));
  const Root root{-chance.among({0.5, 0.75, 0.6}), 1e-3, 2};
  const Sample x(DType::kFloat, g.input_elements(), chance, chance.one_in(4)),
      y(DType::kFloat, g.output_elements());
  constexpr PoolKind kKind = PoolKind::kMeanWithPads;
  run(job_of(g, x, y, kKind, WithInput::kMultiply, {2}, root));
  return y.holds_everywhere([&](int64_t i) {
    const double squares = mean_of(g, kKind, i, [&](int64_t cell) { return x[cell] * x[cell]; });
    return x[i] * std::pow(root.bias + root.gain * squares, root.exponent);
  });
}

bool adaptive_mean(const Runner& run, Chance& chance) {
  const auto bins = [&](int64_t most) {
    return Axis::bins(chance.among({1, 2, 3, 7, 20}), chance.size(most));
  };
  const PoolGeometry g{chance.size(20), {}, bins(40), bins(100), 1};
  const Sample x(DType::kFloat, g.input_elements(), chance), y(DType::kFloat, g.output_elements());
  const auto bin = [](const Axis& axis, int64_t i) {
    return std::pair{i * axis.in / axis.out, ceil_div((i + 1) * axis.in, axis.out)};
  };
  run(job_of(g, x, y, PoolKind::kMean));
  return y.holds_everywhere([&](int64_t i) {
    const int64_t plane = i / g.width.out / g.height.out;
    const auto [top, bottom] = bin(g.height, i / g.width.out % g.height.out);
    const auto [left, right] = bin(g.width, i % g.width.out);
    double total = 0;
    for (int64_t h = top; h < bottom; ++h) {
      for (int64_t w = left; w < right; ++w) total += x[(plane * g.height.in + h) * g.width.in + w];
    }
    return total / ((bottom - top) * (right - left));
  });
}

// Dequantise, pool and quantise again, with other scales and perhaps the other type.
bool requantized(const Runner& run, Chance& chance) {
  const PoolGeometry g = random_pool(chance, chance.between(1, 2), chance.one_in(2));
  const auto type = [&] { return chance.among({DType::kUint8, DType::kInt8}); };
  const Sample x(type(), g.input_elements(), chance), y(type(), g.output_elements());
  PoolJob job = job_of(g, x, y, chance.among({PoolKind::kMax, PoolKind::kMeanWithPads}));
  const Quantization from = job.x.quantization = {0.5f, static_cast<int>(chance.between(0, 99))};
  const Quantization to = job.y.quantization = {chance.among({0.5f, 0.75f, 0.005f, 0.001f}), 20};
  run(job);
  return y.holds_everywhere([&](int64_t i) {
    const auto steps = [&](int64_t cell) { return x[cell] - from.zero_point; };
    const double pooled =
        job.adds() ? mean_of(g, job.kind, i, steps) : largest(g, x, i) - from.zero_point;
    return pooled * from.scale / to.scale + to.zero_point;
  });
}

bool similarity(const Runner& run, Chance& chance) {
  const Window window{3, chance.between(1, 2), 1, 1, 1};
  const PoolGeometry g = chance.one_in(2) ? random_pool(chance, chance.between(1, 3), false)
                                          : PoolGeometry{1,
                                                         {},
                                                         Axis::sliding(window, chance.size(70)),
                                                         Axis::sliding(window, chance.size(300)),
                                                         1};
  const PoolKind kind = any_mean(chance);
  const Sample a(DType::kFloat, g.input_elements(), chance),
      b(DType::kFloat, g.input_elements(), chance), y(DType::kFloat, g.output_elements());
  constexpr double kC = 5000;
  const auto right = [&](int64_t i) {
    const auto mean = [&](const auto& term) { return mean_of(g, kind, i, term); };
    const double ma = mean([&](int64_t at) { return a[at]; });
    const double mb = mean([&](int64_t at) { return b[at]; });
    const double squares = mean([&](int64_t at) { return a[at] * a[at] + b[at] * b[at]; });
    const double cross = mean([&](int64_t at) { return a[at] * b[at]; });
    return (2 * ma * mb + kC) / (ma * ma + mb * mb + kC) * (2 * (cross - ma * mb) + kC) /
           (squares - ma * ma - mb * mb + kC);
  };
  run(SimilarityJob{a.as<float>(), b.as<float>(), y.as<float>(), kC, kC, kind, g});
  return y.holds_everywhere(right, 1);
}

const Test kTests[] = {
    {"min_pool", min_pool, 50},           {"dilate_mask", dilate_mask, 30},
    {"peak_mask", peak_mask, 30},         {"mean_minus_input", mean_minus_input, 30},
    {"power_mean", power_mean, 50},       {"lrn", lrn, 30},
    {"adaptive_mean", adaptive_mean, 30}, {"requantized", requantized, 60},
    {"similarity", similarity, 40}};

}  // namespace
}  // namespace poolsmith::tests
