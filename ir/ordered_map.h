// A map from names that keeps insertion order, as a Python dict does.

#ifndef FXIR_IR_ORDERED_MAP_H_
#define FXIR_IR_ORDERED_MAP_H_

#include <cstddef>
#include <iterator>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace fxir {

// Find, Set and Erase are O(1), and leave references to other entries valid.
template <typename T>
class OrderedMap {
 public:
  using Entry = std::pair<const std::string, T>;
  using const_iterator = typename std::list<Entry>::const_iterator;

  OrderedMap() = default;
  OrderedMap(const OrderedMap& other) : entries_(other.entries_) { IndexIfLarge(); }
  OrderedMap(OrderedMap&&) noexcept = default;
  OrderedMap& operator=(OrderedMap other) noexcept {
    entries_.swap(other.entries_);
    index_.swap(other.index_);
    return *this;
  }
  ~OrderedMap() = default;

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  const_iterator begin() const { return entries_.begin(); }
  const_iterator end() const { return entries_.end(); }

  // Null if there is no such entry.
  const T* Find(std::string_view name) const {
    const auto entry = Locate(name);
    return entry == end() ? nullptr : &entry->second;
  }
  bool Contains(std::string_view name) const { return Find(name) != nullptr; }

  // An entry that exists keeps its place.
  void Set(std::string_view name, T value) {
    if (const auto entry = Locate(name); entry != end()) {
      entries_.erase(entry, entry)->second = std::move(value);  // Erases nothing; drops the const.
      return;
    }
    entries_.emplace_back(std::string(name), std::move(value));
    if (index_) {
      index_->emplace(entries_.back().first, std::prev(end()));
    } else {
      IndexIfLarge();
    }
  }

  // Returns whether there was such an entry.
  bool Erase(std::string_view name) {
    const auto entry = Locate(name);
    if (entry == end()) return false;
    if (index_) index_->erase(name);
    entries_.erase(entry);
    return true;
  }

  friend bool operator==(const OrderedMap& a, const OrderedMap& b) {
    return a.entries_ == b.entries_;
  }

 private:
  using Index = std::unordered_map<std::string_view, const_iterator>;
  static constexpr size_t kLongestScan = 16;

  const_iterator Locate(std::string_view name) const {
    if (index_) {
      const auto found = index_->find(name);
      return found == index_->end() ? end() : found->second;
    }
    auto entry = begin();
    while (entry != end() && entry->first != name) ++entry;
    return entry;
  }

  void IndexIfLarge() {
    if (size() <= kLongestScan) return;
    index_ = std::make_unique<Index>();
    for (auto entry = begin(); entry != end(); ++entry) index_->emplace(entry->first, entry);
  }

  std::list<Entry> entries_;
  std::unique_ptr<Index> index_;
};

}  // namespace fxir

#endif  // FXIR_IR_ORDERED_MAP_H_
