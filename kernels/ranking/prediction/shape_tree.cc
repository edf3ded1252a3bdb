#include "kernels/ranking/prediction/shape_tree.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace kjudge {
namespace {

constexpr size_t kLeafRows = 24;

float DistanceBetween(CoordinateSpan point, const float* other) {
  const size_t form = point.size() - 1;
  float sum = point[form] == other[form] ? 0 : kOtherFormDistance;
  for (size_t i = 0; i < form; ++i) sum += std::abs(point[i] - other[i]);
  return sum;
}

// It adds up in the same order, so rounding never puts a box beyond a point in it.
float DistanceToBox(CoordinateSpan point, const float* low, const float* high) {
  const size_t form = point.size() - 1;
  float sum = point[form] < low[form] || point[form] > high[form] ? kOtherFormDistance : 0;
  for (size_t i = 0; i < form; ++i)
    sum += std::abs(point[i] - std::min(std::max(point[i], low[i]), high[i]));
  return sum;
}

constexpr auto kIsNearer = [](const NearRow& a, const NearRow& b) {
  return a.distance != b.distance ? a.distance < b.distance : a.row->problem < b.row->problem;
};

ColumnRange ColumnsOf(const ShapeRow& row) {
  return {row.cells.front().column, row.cells.back().column};
}

}  // namespace

struct ShapeTree::Search {
  float limit() const { return best.size() < count ? kNoTime : best.front().distance; }

  void Offer(const NearRow& near) {
    if (near.distance > limit() || (best.size() == count && !kIsNearer(near, best.front()))) return;
    if (!wanted(*near.row)) return;
    if (best.size() == count) {
      std::ranges::pop_heap(best, kIsNearer);
      best.pop_back();
    }
    best.push_back(near);
    std::ranges::push_heap(best, kIsNearer);
  }

  CoordinateSpan point;
  size_t count;
  ColumnRange columns;
  absl::FunctionRef<bool(const ShapeRow&)> wanted;
  std::vector<NearRow> best;  // A heap with the furthest on top.
};

// NOLINTBEGIN(misc-no-recursion): the depth is logarithmic.
class ShapeTree::Node {
 public:
  size_t size() const { return size_; }

  void Insert(CoordinateSpan point, ShapeRow row) {
    Cover(point, row);
    if (is_leaf()) {
      Keep(point, std::move(row));
      if (size_ > kLeafRows) Rebuild();
      return;
    }
    if (4 * std::max(halves_[0]->size_, halves_[1]->size_) > 3 * size_) {
      Keep(point, std::move(row));
      Rebuild();
    } else {
      halves_.at(point[axis_] < split_ ? 0 : 1)->Insert(point, std::move(row));
    }
  }

  // The box stays as large as it was, which costs only time.
  bool Erase(CoordinateSpan point, const std::string& problem) {
    if (size_ == 0 || DistanceTo(point) > 0) return false;
    if (!is_leaf()) {
      if (!halves_[0]->Erase(point, problem) && !halves_[1]->Erase(point, problem)) return false;
    } else {
      const auto row = std::ranges::find(rows_, problem, &ShapeRow::problem);
      if (row == rows_.end()) return false;
      const auto start = points_.begin() + ((row - rows_.begin()) * std::ssize(point));
      points_.erase(start, start + std::ssize(point));
      rows_.erase(row);
    }
    --size_;
    return true;
  }

  void Visit(Search& search) const {
    if (size_ == 0 || !columns_.Meets(search.columns)) return;
    if (is_leaf()) {
      for (size_t i = 0; i < rows_.size(); ++i) {
        const CoordinateSpan at = PointOf(i);
        search.Offer({DistanceBetween(search.point, at.data()), &rows_[i], at});
      }
      return;
    }
    std::array order = {std::pair(halves_[0]->DistanceTo(search.point), halves_[0].get()),
                        std::pair(halves_[1]->DistanceTo(search.point), halves_[1].get())};
    if (order[1].first < order[0].first) std::swap(order[0], order[1]);
    for (const auto& [distance, half] : order) {
      if (distance <= search.limit()) half->Visit(search);
    }
  }

  void Rebuild() {
    std::vector<Item> items;
    items.reserve(size_);
    TakeAll(items);
    low_.clear();
    columns_ = {};
    size_ = 0;
    halves_ = {};
    points_ = std::vector<float>();
    rows_ = std::vector<ShapeRow>();
    Build(items);
  }

 private:
  using Item = std::pair<Coordinates, ShapeRow>;

  bool is_leaf() const { return halves_[0] == nullptr; }
  float DistanceTo(CoordinateSpan point) const {
    return DistanceToBox(point, low_.data(), high_.data());
  }
  CoordinateSpan PointOf(size_t row) const { return {&points_[row * low_.size()], low_.size()}; }

  void Cover(CoordinateSpan point, const ShapeRow& row) {
    if (low_.empty()) low_ = high_ = Coordinates(point.begin(), point.end());
    for (size_t i = 0; i < point.size(); ++i) {
      low_[i] = std::min(low_[i], point[i]);
      high_[i] = std::max(high_[i], point[i]);
    }
    columns_.Include(ColumnsOf(row));
    ++size_;
  }

  void Keep(CoordinateSpan point, ShapeRow row) {
    points_.insert(points_.end(), point.begin(), point.end());
    rows_.push_back(std::move(row));
  }

  void TakeAll(std::vector<Item>& items) {
    for (size_t i = 0; i < rows_.size(); ++i)
      items.emplace_back(Coordinates(PointOf(i).begin(), PointOf(i).end()), std::move(rows_[i]));
    if (is_leaf()) return;
    for (const auto& half : halves_) half->TakeAll(items);
  }

  size_t WidestAxis() const {
    size_t widest = low_.size() - 1;
    float width = low_[widest] == high_[widest] ? 0 : kOtherFormDistance;
    for (size_t i = 0; i + 1 < low_.size(); ++i) {
      if (high_[i] - low_[i] <= width) continue;
      width = high_[i] - low_[i];
      widest = i;
    }
    return widest;
  }

  void Build(std::span<Item> items) {
    for (const auto& [point, row] : items) Cover(point, row);
    if (items.size() <= kLeafRows) {
      for (auto& [point, row] : items) Keep(point, std::move(row));
      return;
    }
    axis_ = WidestAxis();
    const size_t middle = items.size() / 2;
    std::ranges::nth_element(items, items.begin() + static_cast<ptrdiff_t>(middle), {},
                             [this](const Item& item) { return item.first[axis_]; });
    split_ = items[middle].first[axis_];
    halves_ = {std::make_unique<Node>(), std::make_unique<Node>()};
    halves_[0]->Build(items.first(middle));
    halves_[1]->Build(items.subspan(middle));
  }

  Coordinates low_;
  Coordinates high_;
  ColumnRange columns_;
  size_t size_ = 0;
  std::array<std::unique_ptr<Node>, 2> halves_;
  size_t axis_ = 0;  // These two only guide new rows; searches go by the boxes.
  float split_ = 0;
  std::vector<float> points_;  // A leaf's, one after another.
  std::vector<ShapeRow> rows_;
};
// NOLINTEND(misc-no-recursion)

ShapeTree::ShapeTree() : root_(std::make_unique<Node>()) {}
ShapeTree::~ShapeTree() = default;

size_t ShapeTree::size() const { return root_->size(); }

void ShapeTree::Insert(CoordinateSpan point, ShapeRow row) { root_->Insert(point, std::move(row)); }

void ShapeTree::Erase(CoordinateSpan point, const std::string& problem) {
  if (!root_->Erase(point, problem) || ++erased_ <= 4 * root_->size()) return;
  root_->Rebuild();
  erased_ = 0;
}

std::vector<NearRow> ShapeTree::Nearest(CoordinateSpan point, size_t count, ColumnRange columns,
                                        absl::FunctionRef<bool(const ShapeRow&)> wanted) const {
  Search search{point, count, columns, wanted};
  search.best.reserve(count);
  root_->Visit(search);
  std::ranges::sort(search.best, kIsNearer);
  return std::move(search.best);
}

}  // namespace kjudge
