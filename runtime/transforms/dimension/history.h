#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/transforms/dimension/periods.h"

namespace tenon::dimension {

/// A row's attributes, by what a change of them does. Equal values have equal numbers.
struct Digest {
  uint32_t versioned = 0;
  uint32_t updated = 0;
  uint32_t punched = 0;

  bool operator==(const Digest&) const = default;
};

/// A row of the table, and what input rows have done to it.
struct Version : Period {
  enum Change : uint8_t {
    kNew = 1,
    kClosed = 2,
    kOverwritten = 4,
    kPunched = 8,
    /// A placeholder was filled, or made to start earlier.
    kSettled = 16
  };
  static constexpr uint8_t kEveryChange = 31;
  static constexpr int32_t kNever = -1;

  uint32_t key = 0;
  int64_t number = 0;
  Digest digest;
  bool placeholder = false;

  /// If new: how many were added before it.
  uint32_t birth = 0;

  /// The input rows that last gave it all attributes, gave it those that punch through, and wrote
  /// anything but the latter.
  int32_t filled_by = kNever;
  int32_t punched_by = kNever;
  int32_t written_by = kNever;

  /// When it was last written.
  Time stamp = 0;
  bool current = false;
  uint8_t changes = 0;
};

/// The versions of some natural keys. Applies input rows to them one by one, in memory.
class History {
 public:
  struct Rules {
    /// Where a key's earliest version starts; if nothing, at its row's start.
    std::optional<Time> first_start;
    Time last_end = kNoEnd;
    Time now = 0;
    bool flags_current = false;

    /// Whether new versions are placeholders. If not, a row fills the one that it finds.
    bool infers = false;

    /// If set, a key that has ended gets a version from this time on.
    std::optional<Time> reopens;
  };

  struct Row {
    int32_t place;
    uint32_t key;
    Digest digest;

    /// What picks the version, and where a new one would start.
    Time date;
    Time start;
  };

  /// Keys are numbered from 0.
  History(Rules rules, size_t keys, Counters& counters)
      : rules_(rules), counters_(counters), members_(keys) {}

  /// Adds a row that the table has. Requires the order of PeriodsOf, and that none was applied.
  void Load(const Version& version);

  /// Gives the row's version as it then stands, or nothing if no version may start at its time.
  std::optional<Version> Apply(const Row& row);

  /// Gives the versions that were changed or added; the latter in order of birth.
  std::vector<Version> Changed() const;

  /// For each new version, the place of the input row that added it.
  const std::vector<uint32_t>& parents() const { return parents_; }

 private:
  struct Member {
    /// Its versions that hold any date, by their starts.
    std::vector<uint32_t> versions;
    int64_t highest = 0;
    bool known = false;

    /// The latest punch. It reaches the versions when they are read, since they may be many.
    int32_t punched_by = Version::kNever;
    uint32_t punched = 0;
  };

  std::optional<Version> Place(const Row& row);
  const uint32_t* NextPlaceholder(const Row& row) const;
  Version Settle(uint32_t placeholder, const Row& row);
  void Reopen(const Row& row, Time from);
  Version Read(uint32_t version) const;
  const uint32_t* Find(const Member& member, Time date) const;
  size_t StartedBy(const Member& member, Time time) const;
  std::optional<uint32_t> FillGap(const Row& row);
  uint32_t Add(const Row& row, Time from, Time to);
  void Write(uint32_t version, Version::Change change, const Row& row, Time stamp);
  void PunchIfChanged(uint32_t version, const Row& row);

  const Rules rules_;
  Counters& counters_;
  std::vector<Member> members_;
  std::vector<Version> versions_;
  std::vector<uint32_t> parents_;
};

}  // namespace tenon::dimension
