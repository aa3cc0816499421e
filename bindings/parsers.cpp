#include "parsers.h"

#include <nanobind/ndarray.h>

#include <memory>

#include "io/numbers.h"
#include "io/obj.h"
#include "io/ply.h"
#include "io/polygons.h"

namespace nb = nanobind;

namespace backlit::bindings {
namespace {

template <class T>
using Flat = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <class T>
std::span<const T> to_span(const Flat<T>& array) {
  return {array.data(), array.size()};
}

std::string_view to_view(const Flat<uint8_t>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// A NumPy array that takes over the vector's memory.
template <class T>
nb::object to_array(std::vector<T> values) {
  auto kept = std::make_unique<std::vector<T>>(std::move(values));
  const nb::capsule owner(kept.get(),
                          [](void* each) noexcept { delete static_cast<std::vector<T>*>(each); });
  std::vector<T>& owned = *kept.release();
  return nb::ndarray<nb::numpy, T>(owned.data(), {owned.size()}, owner).cast();
}

/// As bytes, since a file's names need not be UTF-8.
nb::list to_list(const std::vector<std::string>& names) {
  nb::list list;
  for (const std::string& name : names) list.append(nb::bytes(name.data(), name.size()));
  return list;
}

nb::object parse_numbers(const Flat<uint8_t>& text) {
  return to_array(io::parse_numbers(to_view(text)));
}

nb::dict parse_obj(const Flat<uint8_t>& text, bool number_blanks) {
  io::Obj obj = io::parse_obj(to_view(text), number_blanks);
  nb::dict fields;
  fields["positions"] = to_array(std::move(obj.positions));
  fields["colors"] = to_array(std::move(obj.colors));
  fields["uv"] = to_array(std::move(obj.uv));
  fields["normals"] = to_array(std::move(obj.normals));
  fields["face_sizes"] = to_array(std::move(obj.face_sizes));
  fields["face_materials"] = to_array(std::move(obj.face_materials));
  fields["corner_vertices"] = to_array(std::move(obj.corner_vertices));
  fields["corner_uvs"] = to_array(std::move(obj.corner_uvs));
  fields["corner_normals"] = to_array(std::move(obj.corner_normals));
  fields["materials"] = to_list(obj.materials);
  fields["libraries"] = to_list(obj.libraries);
  fields["skipped"] = to_list(obj.skipped);
  return fields;
}

/// The bytes that the records took, and the lengths and values of each property.
nb::tuple read_ply_records(const Flat<uint8_t>& data, int64_t count, const nb::list& layout,
                           bool swapped) {
  std::vector<io::PlyProperty> properties;
  for (const nb::handle each : layout) {
    properties.push_back({nb::cast<int>(each[0]), nb::cast<char>(each[1]), nb::cast<int>(each[2])});
  }
  std::string_view rest = to_view(data);
  nb::list columns;
  for (io::PlyColumn& column : io::take_ply_records(rest, count, properties, swapped)) {
    columns.append(
        nb::make_tuple(to_array(std::move(column.lengths)), to_array(std::move(column.values))));
  }
  return nb::make_tuple(data.size() - rest.size(), columns);
}

nb::object triangulate(const Flat<int32_t>& face_sizes, const Flat<int32_t>& corner_vertices,
                       const Flat<float>& positions) {
  return to_array(
      io::triangulate(to_span(face_sizes), to_span(corner_vertices), to_span(positions)));
}

}  // namespace

void define_parsers(nb::module_& module) {
  module.def("parse_numbers", &parse_numbers);
  module.def("parse_obj", &parse_obj);
  module.def("read_ply_records", &read_ply_records);
  module.def("triangulate", &triangulate);
}

}  // namespace backlit::bindings
