#include "conv/claim.h"

#include <algorithm>

namespace poolsmith::conv {
namespace {

constexpr int64_t kPiece = kClaimedLines * kSlab;
// Smaller ones come from L3, and beside streaming weights the products take far longer anyway.
// Claims would then cost more than they save.
constexpr int64_t kLargeTensor = 1 << 20;

// One of the convolution's tensors. Along each axis, result r comes with the `strides` cells from
// r * strides + `shifts` on.
struct Side {
  int64_t channels;
  Index sizes, strides{1, 1, 1}, shifts{};
};

// Each window adds its last cells to those that were read for the windows before it.
Side input_side(const Job& job, const Filter& filter) {
  Side side{filter.channels.in, job.in()};
  for (int i = 0; i < kAxes; ++i) {
    const Axis& axis = job.axes[i];
    side.strides[i] = axis.stride;
    side.shifts[i] = std::max<int64_t>(0, axis.start(0) + axis.extent() - axis.stride);
  }
  return side;
}

// The offsets of the pieces in the first channel of each band's group.
std::vector<int64_t> offsets_in(const Side& side, const Job& job, const Filter& filter,
                                const Block& block) {
  const Index& tile = filter.scheme.tile;
  const int64_t span = tile[kWidth] * job.axes[kWidth].dilation * side.strides[kWidth];
  std::vector<int64_t> offsets;
  int64_t first = 0, last = 0;  // Of the rows so far that follow each other.
  const auto cut_into_pieces = [&] {
    for (int64_t at = first; at < last; at += kPiece)
      offsets.push_back(std::max(first, std::min(at, last - kPiece)));
  };
  for (const Band& band : block.bands) {
    const int64_t plane = (band.batch * filter.channels.groups + band.group) * side.channels;
    for_each_index({tile[0] * side.strides[0], tile[1] * side.strides[1], 1}, [&](Index at) {
      for (int i = 0; i < kAxes; ++i) {
        at[i] = band.origin[i] * side.strides[i] + side.shifts[i] + at[i] * job.axes[i].dilation;
        if (at[i] >= side.sizes[i]) return;
      }
      const int64_t start = plane * volume(side.sizes) + offset_of(at, side.sizes);
      if (start < first || start > last + kSlab) {
        cut_into_pieces();
        first = start;
      }
      last = start + std::min(band.runs * span, side.sizes[kWidth] - at[kWidth]);
    });
  }
  cut_into_pieces();
  return offsets;
}

}  // namespace

std::vector<const float*> pieces_to_claim(const Job& job, const Filter& filter, const Block& block,
                                          const Block* next, bool is_dealt) {
  const bool waits_for_memory =
      job.results(filter.channels) >= kLargeTensor && has_cached_weights(filter);
  if (!is_dealt && !waits_for_memory) return {};

  std::vector<const float*> pieces;
  const auto add = [&](const float* tensor, const Side& side, const std::vector<int64_t>& offsets) {
    pieces.resize(pieces.size() + side.channels * offsets.size());
    auto piece = pieces.end() - side.channels * offsets.size();
    for (int64_t channel = 0; channel < side.channels; ++channel, tensor += volume(side.sizes)) {
      for (int64_t offset : offsets) *piece++ = tensor + offset;
    }
  };
  const Side output{filter.channels.out, job.out()}, input = input_side(job, filter);
  const std::vector<int64_t> written = offsets_in(output, job, filter, block);
  add(job.y, output, written);
  if (!waits_for_memory) return pieces;
  for (const float* residual : job.epilogue.residuals()) {
    if (residual != job.x) add(residual, output, written);
  }
  if (next) add(job.x, input, offsets_in(input, job, filter, *next));
  return pieces;
}

}  // namespace poolsmith::conv
