#include "region/bands.h"

#include "plan/scratch.h"

namespace poolsmith::region {
namespace {

// A few buffers of this many floats stay in L2. Smaller ones lose more at each pool's edges.
constexpr int64_t kBand = 64 << 10;
// A few of these stay in L1.
constexpr int64_t kTile = 4096;
// A band has this many rows of its own for each that it shares.
constexpr int64_t kOwnRowsPerShared = 3;
constexpr int64_t kFloatsPerLine = kCacheLine / sizeof(float);

struct Range {
  int64_t first = 0, last = 0;

  int64_t count() const { return last - first; }
  void include(Range other) {
    if (other.count() <= 0) return;
    *this = count() ? Range{std::min(first, other.first), std::max(last, other.last)} : other;
  }
};

bool is_window(const Node& node) { return node.op == Op::kWindow; }

void require(bool condition) {
  if (!condition)
    throw Error(
        "beside a window, values must have the same planes or be broadcast over whole ones");
}

}  // namespace

Bands::Bands(Nodes nodes) : nodes_(std::move(nodes)), values_(nodes_.size()) {
  measure();
  cut();
  form_passes();
  assign_buffers();
}

void Bands::measure() {
  const Sizes whole = std::find_if(nodes_.begin(), nodes_.end(), is_window)->shape;
  batch_ = whole[0], channels_ = whole[1];
  bool planes_merge = true;
  for (size_t self = 0; self < nodes_.size(); ++self) {
    Sizes& shape = nodes_[self].shape;
    require(is_window(nodes_[self]) ? shape.size() == whole.size() : shape.size() <= whole.size());
    shape.insert(shape.begin(), whole.size() - shape.size(), 1);
    const bool is_whole = shape[0] == batch_ && shape[1] == channels_;
    require(is_whole || (!is_window(nodes_[self]) && nodes_[self].op != Op::kOutput));
    require((shape[0] == 1 || shape[0] == batch_) && (shape[1] == 1 || shape[1] == channels_));
    planes_merge &= is_whole || shape[0] * shape[1] == 1;

    Value& value = values_[self];
    value.rows = shape[2];
    value.row_cells = elements_of({shape.begin() + 3, shape.end()});
    value.channel_stride = shape[1] == 1 ? 0 : value.cells();
    value.batch_stride = shape[0] == 1 ? 0 : shape[1] * value.cells();
    for (int x : nodes_[self].operands) {
      require(nodes_[self].op != Op::kMap || values_[x].cells() == 1 ||
              std::equal(shape.begin() + 2, shape.end(), nodes_[x].shape.begin() + 2));
      values_[x].last_reader = self;
    }
  }
  if (!planes_merge) return;
  for (Value& value : values_)
    value.channel_stride = value.channel_stride || value.batch_stride ? value.cells() : 0;
  channels_ *= std::exchange(batch_, 1);
}

void Bands::cut() {
  int64_t largest = 1, most_bands = INT64_MAX;
  std::vector<double> shared(nodes_.size());  // The share of a plane that one row depends on.
  for (size_t self = 0; self < nodes_.size(); ++self) {
    const Node& node = nodes_[self];
    largest = std::max(largest, values_[self].cells());
    for (int x : node.operands) shared[self] = std::max(shared[self], shared[x]);
    if (node.op == Op::kWindow) {
      const Axis& rows = node.windows[0];
      shared[self] += std::max(rows.extent() - rows.stride, int64_t{0}) / (rows.in + 1.0);
    }
    if (!values_[self].cells()) most_bands = 1;
    if (node.op != Op::kOutput) continue;
    const double affordable = 1 / (kOwnRowsPerShared * shared[self] + 1.0 / kMaxElements);
    most_bands = std::min({most_bands, values_[self].rows, static_cast<int64_t>(affordable)});
  }
  bands_per_plane_ = std::max<int64_t>(std::min(largest / kBand, most_bands), 1);
  // The kernels for small planes give each a lane.
  const int64_t planes = std::max<int64_t>(kBand / largest, 1);
  planes_per_band_ = planes < kFloatsPerLine ? planes : planes / kFloatsPerLine * kFloatsPerLine;
  work_ = std::min<double>(1.0 * batch_ * channels_ * largest * ceil_div(nodes_.size(), 4),
                           kMaxElements);
}

// A window is a pass of its own. Other steps share one while their planes have the same size.
void Bands::form_passes() {
  for (int self = 0; self < static_cast<int>(nodes_.size()); ++self) {
    const Node& node = nodes_[self];
    if (node.operands.empty() && node.type == DType::kFloat) continue;
    if (node.op == Op::kOutput && node.type == DType::kFloat &&
        !nodes_[node.operands[0]].operands.empty())
      values_[node.operands[0]].output = self;
    const int previous = passes_.empty() ? kNone : passes_.back().back();
    if (previous == kNone || is_window(node) || is_window(nodes_[previous]) ||
        values_[previous].cells() != values_[self].cells())
      passes_.emplace_back();
    passes_.back().push_back(self);
  }
}

void Bands::assign_buffers() {
  std::vector<int> bands, tiles;  // The last value that each buffer has held.
  for (const std::vector<int>& pass : passes_) {
    for (int self : pass) {
      const Node& node = nodes_[self];
      Value& value = values_[self];
      if (node.op == Op::kOutput) continue;
      value.is_local = !is_window(node) && value.last_reader <= pass.back();
      // A map can work in place: it writes at or before the cells that it has read.
      const auto is_free = [&](int holder) {
        const Value& held = values_[holder];
        return held.last_reader < (value.is_local ? self : pass.front()) ||
               (held.last_reader == self && node.op == Op::kMap && held.cells() == value.cells());
      };
      std::vector<int>& holders = value.is_local ? tiles : bands;
      auto buffer = std::find_if(holders.begin(), holders.end(), is_free);
      if (buffer == holders.end()) buffer = holders.insert(buffer, self);
      *buffer = self;
      value.buffer = buffer - holders.begin();
    }
  }
  band_buffers_ = bands.size(), tile_buffers_ = tiles.size();
}

std::vector<InputSet> Bands::overwritable_inputs() const {
  std::vector<InputSet> all;
  for (int y = 0; y < static_cast<int>(nodes_.size()); ++y) {
    if (nodes_[y].op != Op::kOutput) continue;
    InputSet& inputs = all.emplace_back().set();
    const int source = nodes_[y].operands[0], writer = values_[source].output == y ? source : y;
    const int last_allowed = nodes_[writer].op == Op::kMap ? writer : writer - 1;
    for (size_t x = 0; x < nodes_.size(); ++x) {
      if (nodes_[x].op != Op::kInput) continue;
      const bool lies_alike =
          nodes_[x].shape == nodes_[y].shape && size_of(nodes_[x].type) == size_of(nodes_[y].type);
      if (bands_per_plane_ > 1 || !lies_alike || values_[x].last_reader > last_allowed)
        inputs.reset(nodes_[x].tensor);
    }
  }
  return all;
}

int64_t Bands::bytes() const {
  return nodes_.size() * 2 * (sizeof(Node) + sizeof(Value));  // With what their vectors hold.
}

// Runs one band. In its strips, a row is a plane.
class Bands::Worker {
 public:
  Worker(const Bands& bands, const Kernels& kernels, void* const* tensors, int64_t band)
      : bands_(bands),
        nodes_(bands.nodes_),
        values_(bands.values_),
        kernels_(kernels),
        tensors_(tensors),
        places_(nodes_.size()) {
    const int64_t groups = ceil_div(bands.channels_, bands.planes_per_band_);
    const int64_t group = band / bands.bands_per_plane_;
    image_ = group / groups;
    channel_ = group % groups * bands.planes_per_band_;
    planes_ = std::min(bands.planes_per_band_, bands.channels_ - channel_);
    find_rows(band % bands.bands_per_plane_);
  }

  void run() {
    int64_t floats = 0;
    for (size_t self = 0; self < nodes_.size(); ++self)
      floats = std::max(floats, round_up(planes_ * cells_of(self).count(), kFloatsPerLine));
    const Scratch<float> buffers(floats * bands_.band_buffers_),
        tiles(kTile * bands_.tile_buffers_);
    for (size_t self = 0; self < nodes_.size(); ++self) {
      const Value& value = values_[self];
      Place& own = place(self);
      own.is_in_tile = false;
      if (nodes_[self].op == Op::kConstant) {
        own.strip = {const_cast<float*>(&nodes_[self].constant), 0, 1};
      } else if (value.buffer == kNone) {
        own.strip = in_tensor(self);
      } else if (value.output != kNone && place(value.output).rows.count() == own.rows.count()) {
        own.strip = in_tensor(value.output);
      } else {
        own.is_in_tile = value.is_local;
        float* const data = value.is_local ? tiles.data() + value.buffer * kTile
                                           : buffers.data() + value.buffer * floats;
        own.strip = {data, cells_of(self).count(), 1};
      }
    }
    for (const std::vector<int>& pass : bands_.passes_)
      is_window(nodes_[pass[0]]) ? pool(pass[0]) : run_tiles(pass);
  }

 private:
  struct Place {
    Range rows;
    Strip strip;  // From the first of those rows, or from the start of the tile.
    bool is_in_tile;
  };
  struct Tile {
    Range planes, cells;
  };

  Place& place(int node) const { return places_.data()[node]; }
  Range cells_of(int node) const {
    const Range rows = place(node).rows;
    return {rows.first * values_[node].row_cells, rows.last * values_[node].row_cells};
  }

  void find_rows(int64_t part) {
    const int64_t parts = bands_.bands_per_plane_;
    for (size_t self = 0; self < nodes_.size(); ++self)
      place(self).rows = {0, parts == 1 ? values_[self].rows : 0};
    for (size_t self = parts == 1 ? 0 : nodes_.size(); self--;) {
      const Node& node = nodes_[self];
      Range& rows = place(self).rows;
      if (node.op == Op::kOutput) {
        const int64_t all = values_[self].rows;
        const auto edge = [&](int64_t i) { return all / parts * i + std::min(i, all % parts); };
        rows = {edge(part), edge(part + 1)};
      }
      if (!rows.count()) continue;
      for (int x : node.operands) {
        if (node.op == Op::kWindow) {
          const auto [first, axis] = node.windows[0].part(rows.first, rows.last);
          place(x).rows.include({first, first + axis.in});
        } else {
          place(x).rows.include(values_[x].cells() == 1 ? Range{0, 1} : rows);
        }
      }
    }
  }

  Strip in_tensor(int node) const {
    const Value& value = values_[node];
    const int64_t cell = image_ * value.batch_stride + channel_ * value.channel_stride +
                         place(node).rows.first * value.row_cells;
    return {static_cast<char*>(tensors_[nodes_[node].tensor]) + cell * size_of(nodes_[node].type),
            value.channel_stride, 1};
  }

  static Strip moved(Strip strip, DType type, int64_t planes, int64_t cells) {
    strip.data =
        static_cast<char*>(strip.data) + (planes * strip.row_stride + cells) * size_of(type);
    return strip;
  }

  void run_tiles(const std::vector<int>& pass) const {
    Range all;
    for (int self : pass) all.include(cells_of(self));
    if (!all.count()) return;
    const int64_t width =
        std::min(all.count(), round_up(even_piece(all.count(), kTile), kFloatsPerLine));
    for (int64_t plane = 0; plane < planes_; plane += kTile / width) {
      for (int64_t cell = all.first; cell < all.last; cell += width) {
        const Tile tile{{plane, std::min(plane + kTile / width, planes_)},
                        {cell, std::min(cell + width, all.last)}};
        for (int self : pass) step(self, tile);
      }
    }
  }

  void step(int self, const Tile& tile) const {
    const Node& node = nodes_[self];
    const Value& value = values_[self];
    const int64_t first = std::max(tile.cells.first, cells_of(self).first);
    const Extent extent{tile.planes.count(),
                        std::min(tile.cells.last, cells_of(self).last) - first};
    if (extent.columns <= 0) return;
    const auto strip_of = [&](int x) -> Strip {
      const Strip& whole = place(x).strip;
      if (place(x).is_in_tile)
        return {static_cast<float*>(whole.data) + (first - tile.cells.first), tile.cells.count(),
                1};
      const DType type = nodes_[x].op == Op::kOutput ? nodes_[x].type : DType::kFloat;
      if (values_[x].cells() == value.cells())
        return moved(whole, type, tile.planes.first, first - cells_of(x).first);
      return moved({whole.data, whole.row_stride, 0}, type, tile.planes.first, 0);
    };
    const Strip y = strip_of(self);
    if (node.op == Op::kInput) {
      const Strip x =
          moved(in_tensor(self), node.type, tile.planes.first, first - cells_of(self).first);
      return kernels_.move(y, DType::kFloat, x, node.type, extent);
    }
    const Strip x = strip_of(node.operands[0]);
    if (node.op == Op::kMap) {
      kernels_.maps[node.primitive](y, x, strip_of(node.operands[node.operands.size() / 2]),
                                    strip_of(node.operands.back()), y, extent);
    } else if (values_[node.operands[0]].output != self || x.data != y.data) {
      kernels_.move(y, node.type, x, DType::kFloat, extent);
    }
  }

  void pool(int self) const {
    const Node& node = nodes_[self];
    const Range rows = place(self).rows;
    if (!cells_of(self).count()) return;
    Axis axes[kMaxSpatialAxes];
    std::copy(node.windows.begin(), node.windows.end(), axes);
    int64_t first = 0;
    if (bands_.bands_per_plane_ > 1) std::tie(first, axes[0]) = axes[0].part(rows.first, rows.last);
    const int source = node.operands[0];
    const int64_t skipped = (first - place(source).rows.first) * values_[source].row_cells;
    const Strip x = moved(place(source).strip, DType::kFloat, 0, skipped), y = place(self).strip;
    PoolJob job;
    job.kind = kPools[node.primitive].kind;
    job.x.data = x.data, job.y.data = y.data;
    job.geometry = PoolGeometry::of(planes_, axes, node.windows.size(), 1).simplified();
    kernels_.pools.run(job, {});
  }

  const Bands& bands_;
  const Nodes& nodes_;
  const std::vector<Value>& values_;
  const Kernels& kernels_;
  void* const* tensors_;
  const Scratch<Place> places_;
  int64_t image_, channel_, planes_;
};

void Bands::run(const Kernels& kernels, void* const* tensors, const Threads& threads) const {
  const int64_t bands = batch_ * ceil_div(channels_, planes_per_band_) * bands_per_plane_;
  for_each_range(threads, bands, task_count(bands, work_), kWatchNothing,
                 [&](int64_t first, int64_t last) {
                   for (int64_t band = first; band < last; ++band)
                     Worker(*this, kernels, tensors, band).run();
                 });
}

}  // namespace poolsmith::region
