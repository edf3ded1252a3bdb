#include "server/report/winner_map.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "server/report/html.h"

namespace kjudge {
namespace {

// The last is for all the rest.
constexpr std::array kWinnerColours = {"#3b6fb6", "#f28e2b", "#3f9b57", "#d6455d",
                                       "#8e6bbf", "#56c2c9", "#e7c93c", "#8c5a3c",
                                       "#f4a6c6", "#a4d46a", "#a8adb5"};

using Tally = std::vector<std::pair<std::string, int>>;

Tally MostWinsFirst(const std::map<std::string, int>& wins) {
  Tally tally(wins.begin(), wins.end());
  std::ranges::stable_sort(tally, std::greater<>(), &Tally::value_type::second);
  return tally;
}

std::string ShortNumber(double value) {
  const bool is_short = value == std::floor(value) && std::abs(value) < 1e7;
  return is_short ? absl::StrFormat("%.0f", value) : absl::StrFormat("%.3g", value);
}

// One size of each shape, cut into at most so many bins: its own values if they are few.
class MapAxis {
 public:
  MapAxis(std::string name, std::vector<double> values, size_t most_bins)
      : name_(std::move(name)), values_(std::move(values)) {
    const std::set<double> distinct(values_.begin(), values_.end());
    const auto octaves = [](double value) { return std::log2(std::max(value, 1e-30)); };
    const double first = octaves(*distinct.begin());
    const double width = (octaves(*distinct.rbegin()) - first) / static_cast<double>(most_bins);
    double last_bin = -1;
    for (const double value : distinct) {
      const double bin = std::min(std::floor((octaves(value) - first) / (width + 1e-12)),
                                  static_cast<double>(most_bins - 1));
      if (distinct.size() <= most_bins || bin != last_bin) bins_.emplace_back(value, value);
      bins_.back().second = value;
      last_bin = bin;
    }
  }

  const std::string& name() const { return name_; }
  int size() const { return static_cast<int>(bins_.size()); }
  int BinOf(size_t shape) const {
    return static_cast<int>(std::ranges::lower_bound(bins_, values_[shape], {}, &Bin::second) -
                            bins_.begin());
  }
  std::string Start(int bin) const { return ShortNumber(bins_[bin].first); }
  std::string Describe(int bin) const {
    const auto [low, high] = bins_[bin];
    if (name_.empty()) return "";
    return absl::StrCat(name_, " = ", Start(bin), low == high ? "" : " to " + ShortNumber(high));
  }

 private:
  using Bin = std::pair<double, double>;

  std::string name_;
  std::vector<double> values_;
  std::vector<Bin> bins_;
};

// Across, up, and from one grid to the next. The last is the product of all other sizes that vary.
std::array<MapAxis, 3> AxesOf(const WinnerFamily& family) {
  std::array<std::vector<double>, 3> values;
  values.fill(std::vector<double>(family.shapes.size(), 1));
  std::array<std::string, 3> names;
  std::set<std::vector<double>> seen;
  for (size_t at = 0; at < family.size_names.size(); ++at) {
    std::vector<double> column;
    column.reserve(family.shapes.size());
    for (const WinnerFamily::Shape& shape : family.shapes) column.push_back(shape.sizes[at]);
    if (std::ranges::count(column, column[0]) == std::ssize(column) || !seen.insert(column).second)
      continue;
    const size_t axis = std::min<size_t>(seen.size() - 1, 2);
    absl::StrAppend(&names.at(axis), names.at(axis).empty() ? "" : " * ", family.size_names[at]);
    for (size_t i = 0; i < column.size(); ++i)
      values.at(axis)[i] = std::clamp(values.at(axis)[i] * column[i], -1e300, 1e300);
  }
  const size_t across = names[2].empty() ? 40 : 11;
  return {MapAxis(names[0], values[0], across), MapAxis(names[1], values[1], 11),
          MapAxis(names[2], values[2], 4)};
}

class MapPainter {
 public:
  MapPainter(const WinnerFamily& family, std::span<const WinnerFamily> all)
      : axes_(AxesOf(family)) {
    std::map<std::string, int> wins;
    for (size_t i = 0; i < family.shapes.size(); ++i) {
      const std::string& winner = family.shapes[i].winner;
      ++wins[winner];
      ++cells_[{axes_[2].BinOf(i), axes_[0].BinOf(i), axes_[1].BinOf(i)}][winner];
    }
    legend_ = MostWinsFirst(wins);
    std::map<std::string, int> wins_of_op;
    for (const WinnerFamily& other : all) {
      if (other.device_class != family.device_class || other.op != family.op) continue;
      for (const WinnerFamily::Shape& shape : other.shapes) ++wins_of_op[shape.winner];
    }
    coloured_ = MostWinsFirst(wins_of_op);
    coloured_.resize(std::min(coloured_.size(), kWinnerColours.size() - 1));
  }

  std::string Paint() const {
    std::string html = "<div class=maps>\n";
    for (int grid = 0; grid < axes_[2].size(); ++grid) html += Grid(grid);
    return absl::StrCat(html, "</div>\n", Legend());
  }

 private:
  static constexpr int kCell = 18;
  static constexpr int kLeft = 58;
  static constexpr int kTop = 20;

  const char* ColourOf(const std::string& kernel) const {
    const auto found = std::ranges::find(coloured_, kernel, &Tally::value_type::first);
    return found == coloured_.end() ? kWinnerColours.back()
                                    : kWinnerColours.at(found - coloured_.begin());
  }

  static std::string Label(int x, int y, const char* anchor, int turn, const std::string& text) {
    return absl::StrFormat(
        R"svg(<text transform="translate(%d %d) rotate(%d)" text-anchor="%s">%s</text>)svg", x, y,
        turn, anchor, Escaped(text));
  }

  std::string Cell(const std::array<int, 3>& at, const std::map<std::string, int>& wins) const {
    constexpr size_t kMostNamed = 4;
    const auto [grid, column, row] = at;
    const Tally tally = MostWinsFirst(wins);
    std::vector<std::string> lines = {axes_[0].Describe(column), axes_[1].Describe(row)};
    std::erase(lines, "");
    for (size_t i = 0; i < std::min(tally.size(), kMostNamed); ++i)
      lines.push_back(absl::StrCat(tally[i].first, " wins ", tally[i].second));
    return absl::StrFormat(
        R"(<rect x="%d" y="%d" width="%d" height="%d" fill="%s"><title>%s</title></rect>)",
        kLeft + (column * kCell), kTop + ((axes_[1].size() - 1 - row) * kCell), kCell - 1,
        kCell - 1, ColourOf(tally[0].first), Escaped(absl::StrJoin(lines, "; ")));
  }

  std::string Grid(int grid) const {
    const auto& [across, up, between] = axes_;
    const int width = across.size() * kCell;
    const int bottom = kTop + (up.size() * kCell);
    std::string svg =
        absl::StrFormat(R"(<svg width="%d" height="%d" role="img" aria-label="Winners by size">)"
                        R"(<rect class="ground" x="%d" y="%d" width="%d" height="%d"/>)",
                        kLeft + std::max(width, 150) + 4, bottom + (across.name().empty() ? 0 : 56),
                        kLeft, kTop, width - 1, bottom - kTop - 1);
    svg += Label(kLeft, kTop - 7, "start", 0, between.Describe(grid));
    for (auto cell = cells_.lower_bound({grid, 0, 0});
         cell != cells_.end() && cell->first[0] == grid; ++cell)
      svg += Cell(cell->first, cell->second);
    for (int bin = 0; bin < across.size() && !across.name().empty(); ++bin)
      svg += Label(kLeft + (bin * kCell) + 12, bottom + 5, "end", -60, across.Start(bin));
    for (int bin = 0; bin < up.size() && !up.name().empty(); ++bin)
      svg += Label(kLeft - 4, bottom - (bin * kCell) - 6, "end", 0, up.Start(bin));
    return absl::StrCat(svg, Label(kLeft + (width / 2), bottom + 52, "middle", 0, across.name()),
                        Label(11, (kTop + bottom) / 2, "middle", -90, up.name()), "</svg>\n");
  }

  std::string Legend() const {
    std::string html = "<ul class=legend>\n";
    const auto add = [&](const char* colour, const std::string& name, int wins) {
      absl::StrAppend(&html, "<li><i style=\"background:", colour, "\"></i>", Escaped(name),
                      " <span class=note>", wins, "</span></li>\n");
    };
    int other_wins = 0;
    for (const auto& [kernel, wins] : legend_) {
      if (ColourOf(kernel) == kWinnerColours.back()) {
        other_wins += wins;
      } else {
        add(ColourOf(kernel), kernel, wins);
      }
    }
    if (other_wins > 0) add(kWinnerColours.back(), "all others", other_wins);
    return html + "</ul>\n";
  }

  std::array<MapAxis, 3> axes_;
  std::map<std::array<int, 3>, std::map<std::string, int>> cells_;  // By grid, column and row.
  Tally legend_;
  Tally coloured_;
};

}  // namespace

std::string WinnerMap(const WinnerFamily& family, std::span<const WinnerFamily> all) {
  return MapPainter(family, all).Paint();
}

}  // namespace kjudge
