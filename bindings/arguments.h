// The one calling convention between the front ends and the core: an operator's name, named arrays
// and named numbers. Each operator family lists its entry points in a file of its own, and every
// front end reaches them through `find_entry_point`.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit::bindings {

/// The names are views, and must outlive this.
class Arguments {
 public:
  /// Sets aside room for this many.
  Arguments(std::size_t arrays, std::size_t numbers) {
    arrays_.reserve(arrays);
    numbers_.reserve(numbers);
  }

  void add(std::string_view name, const MutableArray& array) { arrays_.push_back({name, array}); }
  void add(std::string_view name, double number) { numbers_.push_back({name, number}); }

  /// Absent if the caller left it out.
  MutableArray operator[](std::string_view name) const;

  /// The arrays "name.0", "name.1" and so on: `count` of them, or without it as many as were given.
  [[nodiscard]] std::vector<Array> list(std::string_view name, int count = -1) const;
  [[nodiscard]] std::vector<MutableArray> mutable_list(std::string_view name, int count = -1) const;

  // Options are never left out.
  [[nodiscard]] double real(std::string_view name) const;
  [[nodiscard]] int integer(std::string_view name) const;
  [[nodiscard]] bool flag(std::string_view name) const { return real(name) != 0; }
  template <class Enum>
  [[nodiscard]] Enum choice(std::string_view name) const {
    return static_cast<Enum>(integer(name));
  }

 private:
  template <class T>
  struct Named {
    std::string_view name;
    T value;
  };

  std::vector<Named<MutableArray>> arrays_;
  std::vector<Named<double>> numbers_;
};

struct EntryPoint {
  std::string_view name;
  void (*run)(const Context& context, const Arguments& arguments);
};

/// A family's file holds one of these, which adds its entry points when the module is loaded.
struct Registration {
  explicit Registration(std::span<const EntryPoint> entry_points) noexcept;

  std::span<const EntryPoint> entry_points;
  const Registration* next;
};

const EntryPoint& find_entry_point(std::string_view name);

}  // namespace backlit::bindings
