#include "runtime/transforms/dimension/history.h"

#include <algorithm>
#include <utility>

namespace tenon::dimension {

void History::Load(const Version& version) {
  Member& member = members_[version.key];
  member.highest = std::max(member.highest, version.number);
  member.known = true;
  if (version.from < version.to) member.versions.push_back(versions_.size());
  versions_.push_back(version);
}

std::optional<Version> History::Apply(const Row& row) {
  const std::optional<Version> version = Place(row);
  if (version && rules_.reopens) Reopen(row, *rules_.reopens);
  return version;
}

std::optional<Version> History::Place(const Row& row) {
  const Member& member = members_[row.key];
  const auto needs_version = [&](uint32_t version) {
    return versions_[version].digest.versioned != row.digest.versioned;
  };
  const uint32_t* found = Find(member, row.date);
  if (row.start != row.date && (found == nullptr || needs_version(*found))) {
    found = Find(member, row.start);
  }
  if (const uint32_t* next = found == nullptr ? NextPlaceholder(row) : nullptr)
    return Settle(*next, row);
  if (found == nullptr) {
    const std::optional<uint32_t> added = FillGap(row);
    return added ? std::optional(Read(*added)) : std::nullopt;
  }
  const uint32_t match = *found;
  const Version before = Read(match);
  if (before.placeholder && !rules_.infers) return Settle(match, row);
  if (before.digest == row.digest) return before;
  PunchIfChanged(match, row);
  if (!needs_version(match) || before.from == row.start) {
    counters_.Count(Effect::kUpdated, 1);
    Write(match, Version::kOverwritten, row, row.date);
    return Read(match);
  }
  versions_[match].to = row.start;
  Write(match, Version::kClosed, row, rules_.now);
  return Read(Add(row, row.start, before.to));
}

const uint32_t* History::NextPlaceholder(const Row& row) const {
  const Member& member = members_[row.key];
  const size_t place = StartedBy(member, row.start);
  const bool allowed = row.start >= rules_.first_start.value_or(row.start);
  if (!allowed || place == member.versions.size()) return nullptr;
  return versions_[member.versions[place]].placeholder ? &member.versions[place] : nullptr;
}

Version History::Settle(uint32_t placeholder, const Row& row) {
  counters_.Count(Effect::kUpdated, 1);
  PunchIfChanged(placeholder, row);
  Write(placeholder, Version::kOverwritten, row, rules_.now);
  Version& version = versions_[placeholder];
  version.changes |= Version::kSettled;
  version.from = std::min(version.from, row.start);
  version.placeholder = rules_.infers;
  return Read(placeholder);
}

void History::Reopen(const Row& row, Time from) {
  const uint32_t last = members_[row.key].versions.back();
  if (versions_[last].to > from || from >= rules_.last_end) return;
  PunchIfChanged(last, row);
  if (rules_.flags_current) Write(last, Version::kClosed, row, rules_.now);
  Add(row, from, rules_.last_end);
}

std::vector<Version> History::Changed() const {
  std::vector<Version> changed;
  for (uint32_t i = 0; i < versions_.size(); ++i) {
    if (const Version version = Read(i); version.changes != 0) changed.push_back(version);
  }
  return changed;
}

Version History::Read(uint32_t version) const {
  Version read = versions_[version];
  const Member& member = members_[read.key];
  const bool born_later = read.row == kNoRow && int64_t{parents_[read.birth]} > member.punched_by;
  if (member.punched_by == Version::kNever || born_later) return read;
  read.changes |= Version::kPunched;
  read.digest.punched = member.punched;
  read.punched_by = member.punched_by;
  if (member.punched_by >= read.written_by) read.stamp = rules_.now;
  return read;
}

const uint32_t* History::Find(const Member& member, Time date) const {
  return Holding(std::span<const uint32_t>(member.versions), date,
                 [&](uint32_t version) -> const Period& { return versions_[version]; });
}

size_t History::StartedBy(const Member& member, Time time) const {
  const auto started = [&](uint32_t version) { return versions_[version].from <= time; };
  return std::ranges::partition_point(member.versions, started) - member.versions.begin();
}

std::optional<uint32_t> History::FillGap(const Row& row) {
  const std::vector<uint32_t>& others = members_[row.key].versions;
  const size_t place = StartedBy(members_[row.key], row.start);
  const bool last = place == others.size();
  const Time from = place == 0 ? rules_.first_start.value_or(row.start) : row.start;
  const Time to = last ? rules_.last_end : versions_[others[place]].from;
  if (row.start < from || row.start >= to) return std::nullopt;
  if (!others.empty()) {
    const uint32_t neighbour = others[place == 0 ? 0 : place - 1];
    PunchIfChanged(neighbour, row);
    if (last && rules_.flags_current) Write(neighbour, Version::kClosed, row, rules_.now);
  }
  return Add(row, from, to);
}

uint32_t History::Add(const Row& row, Time from, Time to) {
  Member& member = members_[row.key];
  const size_t place = StartedBy(member, from);
  const auto added = static_cast<uint32_t>(versions_.size());
  Version& version = versions_.emplace_back();
  version.from = from;
  version.to = to;
  version.key = row.key;
  version.number = ++member.highest;
  version.birth = parents_.size();
  // A late row may split the last version of a key that has been closed.
  version.current = place == member.versions.size() && (to > rules_.now || to >= rules_.last_end);
  version.placeholder = rules_.infers;
  counters_.Count(std::exchange(member.known, true) ? Effect::kVersioned : Effect::kInserted, 1);
  parents_.push_back(row.place);
  member.versions.insert(member.versions.begin() + place, added);
  Write(added, Version::kNew, row, rules_.now);
  return added;
}

void History::Write(uint32_t version, Version::Change change, const Row& row, Time stamp) {
  Version& written = versions_[version];
  written.changes |= change;
  written.written_by = row.place;
  written.stamp = stamp;
  if (change == Version::kClosed) {
    written.current = false;
  } else {
    written.digest = row.digest;
    written.filled_by = written.punched_by = row.place;
  }
}

void History::PunchIfChanged(uint32_t version, const Row& row) {
  if (Read(version).digest.punched == row.digest.punched) return;
  members_[row.key].punched_by = row.place;
  members_[row.key].punched = row.digest.punched;
}

}  // namespace tenon::dimension
