#include "server/running/placed_tensors.h"

namespace kjudge {
namespace {

worker::Region WholeCopy(int64_t bytes, bool writable) {
  worker::Region region;
  region.set_bytes(bytes);
  region.set_writable(writable);
  return region;
}

int AddRegionTo(PlacedTensors::Layout& layout, worker::Region region, int file) {
  *layout.tensors.add_regions() = std::move(region);
  layout.descriptors.push_back(file);
  return layout.tensors.regions_size() - 1;
}

}  // namespace

int PlacedTensors::AddRegion(worker::Region region, int file, std::shared_ptr<const void> owner) {
  owners_.push_back(std::move(owner));
  return AddRegionTo(host_, std::move(region), file);
}

void PlacedTensors::AddInRegion(int region, int64_t offset) {
  places_.push_back({.region = region, .offset = offset});
}

void PlacedTensors::AddHeld(std::shared_ptr<const HeldBuffer> buffer, int64_t offset,
                            int64_t bytes) {
  places_.push_back({.offset = offset, .held = std::move(buffer), .bytes = bytes});
}

ManagedDevice* PlacedTensors::HolderOf(size_t tensor) const {
  return places_[tensor].held == nullptr ? nullptr : &places_[tensor].held->device();
}

absl::Status PlacedTensors::CheckAlive() const {
  for (const Place& place : places_) {
    if (place.held != nullptr) KJ_RETURN_IF_ERROR(place.held->CheckAlive());
  }
  return absl::OkStatus();
}

ManagedDevice* PlacedTensors::NextToFetchFrom(const ManagedDevice& runner) const {
  for (size_t i = 0; i + 1 < places_.size(); ++i) {
    ManagedDevice* holder = HolderOf(i);
    if (holder != nullptr && holder != &runner && !places_[i].copy) return holder;
  }
  return nullptr;
}

absl::Status PlacedTensors::FetchFrom(const ManagedDevice& holder, MemoryBudget& budget) {
  for (size_t i = 0; i + 1 < places_.size(); ++i) {
    Place& input = places_[i];
    if (HolderOf(i) != &holder) continue;
    KJ_ASSIGN_OR_RETURN(TensorFile copy, TensorFile::Create(input.bytes, budget));
    KJ_RETURN_IF_ERROR(Transfer(input, copy, /*to_device=*/false));
    input.copy = std::move(copy);
  }
  return absl::OkStatus();
}

absl::StatusOr<PlacedTensors::Layout> PlacedTensors::LayoutFor(const ManagedDevice& runner,
                                                               MemoryBudget& budget) {
  Place& output = places_.back();
  if (output.held != nullptr && output_holder() != &runner && !output.copy) {
    KJ_ASSIGN_OR_RETURN(output.copy, TensorFile::Create(output.bytes, budget));
  }
  Layout layout = host_;
  for (const Place& place : places_) {
    const bool is_output = &place == &output;
    worker::Tensors::Place& told =
        is_output ? *layout.tensors.mutable_output() : *layout.tensors.add_inputs();
    if (place.copy && &place.held->device() != &runner) {
      told.set_region(
          AddRegionTo(layout, WholeCopy(place.bytes, is_output), place.copy->file.get()));
      continue;
    }
    told.set_region(place.region);
    told.set_offset(place.offset);
    if (place.held == nullptr) continue;
    told.set_held(place.held->handle());
    layout.uses_held = true;
  }
  return layout;
}

absl::Status PlacedTensors::DeliverOutput() const {
  const Place& output = places_.back();
  return output.copy ? Transfer(output, *output.copy, /*to_device=*/true) : absl::OkStatus();
}

absl::Status PlacedTensors::Transfer(const Place& place, const TensorFile& copy, bool to_device) {
  worker::Request::Transfer transfer;
  transfer.set_offset(place.offset);
  transfer.set_bytes(place.bytes);
  transfer.set_to_device(to_device);
  *transfer.mutable_region() = WholeCopy(place.bytes, !to_device);
  const int file = copy.file.get();
  return place.held->Transfer(std::move(transfer), {&file, 1}).status();
}

}  // namespace kjudge
