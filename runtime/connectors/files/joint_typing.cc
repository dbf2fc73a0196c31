#include "runtime/connectors/files/joint_typing.h"

#include <arrow/type.h>

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/connectors/files/source.h"
#include "runtime/connectors/files/text/number_style.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

using Choose = std::optional<NumberStyle> (*)(const v1::StyleFacts&);

/// Gives each part's style, or nothing if that of some part stays open.
std::optional<std::vector<NumberStyle>> StylesOf(std::span<const TypeGuess* const> parts,
                                                 const TypeGuess& all, Choose choose) {
  std::vector<NumberStyle> styles;
  const std::optional<NumberStyle> shared = choose(all.facts().style());
  for (const TypeGuess* part : parts) {
    const v1::StyleFacts& facts = part->facts().style();
    std::optional<NumberStyle> own = choose(facts);
    const bool proves = facts.settled() || facts.points() + facts.commas() > 0;
    if (shared && (!own || !proves || own->decimal_comma == shared->decimal_comma)) own = shared;
    if (!own) return std::nullopt;
    styles.push_back(*std::move(own));
  }
  return styles;
}

/// Gives whether that changes it.
bool SetStyle(const std::string& name, const NumberStyle& style, v1::PinnedFile& file) {
  const auto column =
      static_cast<uint32_t>(std::ranges::find(file.names(), name) - file.names().begin());
  const auto known = file.styles().find(column);
  if (style == (known == file.styles().end() ? NumberStyle() : NumberStyle::Of(known->second))) {
    return false;
  }
  style.Store((*file.mutable_styles())[column]);
  return true;
}

}  // namespace

bool SettleStyles(std::vector<TextFile>& files, Tally& all,
                  const std::vector<ColumnRule>& declared) {
  // JSON has one style.
  std::vector<TextFile*> grids;
  for (TextFile& file : files) {
    if (!file.pinned.names().empty()) grids.push_back(&file);
  }
  const std::vector<const ColumnRule*> typed = TypedRules(all.names, declared);
  bool changed = false;
  for (size_t column = 0; column < all.names.size() && !grids.empty(); ++column) {
    const std::string& name = all.names[column];
    TypeGuess& guess = all.guesses[column];
    const bool given = typed[column] != nullptr;
    if (given ? !typed[column]->has_style() : !guess.numbers()) continue;
    std::vector<const TypeGuess*> parts;
    for (const TextFile* file : grids) {
      const std::vector<std::string>& names = file->tally.names;
      const bool in_place = column < names.size() && names[column] == name;
      parts.push_back(&file->tally.guesses[in_place ? column : FindName(names, name)]);
    }
    const auto styles = StylesOf(parts, guess, given ? LikelyStyle : ProvedStyle);
    if (!styles) continue;
    for (size_t i = 0; i < grids.size(); ++i) {
      changed |= SetStyle(name, (*styles)[i], grids[i]->pinned) && given;
    }
    if (!given && !ProvedStyle(guess.facts().style()))
      guess.facts().mutable_style()->set_settled(true);
  }
  return changed;
}

Result<bool> TypeTogether(std::span<const SourceColumn> columns, bool compared) {
  std::vector<ColumnRule> rules;
  TypeGuess joint;
  for (const auto& [discovery, column] : columns) {
    ARROW_ASSIGN_OR_RAISE(ScanPlan plan, ScanPlan::Load(*discovery));
    joint.Merge(rules.emplace_back(std::move(plan.rules[column])).guess);
  }
  std::vector<const TypeGuess*> parts;
  parts.reserve(rules.size());
  for (const ColumnRule& rule : rules) parts.push_back(&rule.guess);
  const auto styles = joint.numbers() ? StylesOf(parts, joint, ProvedStyle) : std::nullopt;
  joint.facts().mutable_style()->set_settled(styles.has_value());
  const auto is_ambiguous = [](const TypeGuess* guess) { return guess->Infer().ambiguous; };
  const TypePtr type = joint.Type();
  const bool in_doubt = is_ambiguous(&joint) || std::ranges::any_of(parts, is_ambiguous);
  if (compared && in_doubt && KindOf(*type) == Kind::kText) return false;

  bool changed = false;
  for (size_t i = 0; i < columns.size(); ++i) {
    const auto& [discovery, column] = columns[i];
    if (rules[i].type->Equals(*type)) continue;
    changed = true;
    ARROW_ASSIGN_OR_RAISE(ScanPlan plan, ScanPlan::Load(*discovery));
    ColumnRule& rule = plan.rules[column];
    rule.type = type;
    rule.date_order = joint.DateOrder();
    if (styles) rule.style = (*styles)[i];
    // It keeps what is its own, such as the numbers that it spells in two ways.
    v1::ColumnFacts& facts = rule.guess.facts();
    facts.set_misfits(joint.facts().misfits());
    facts.set_kinds(joint.facts().kinds());
    *facts.mutable_style() = joint.facts().style();
    if (KindOf(*type) == Kind::kText) facts = joint.facts();
    ARROW_RETURN_NOT_OK(StoreRules(plan.rules, plan.detail, *discovery));
  }
  return changed;
}

Status TypeAsDoubles(v1::Discovery& discovery,
                     const std::function<bool(const std::string& name)>& were_text) {
  ARROW_ASSIGN_OR_RAISE(ScanPlan plan, ScanPlan::Load(discovery));
  for (ColumnRule& rule : plan.rules) {
    if (rule.guess.empty() || rule.declared || rule.type->id() != arrow::Type::EXTENSION) continue;
    const bool doubles =
        IsNumeric(*rule.type) && !rule.guess.Infer().exceeds_double && !were_text(rule.name);
    rule.type = doubles ? arrow::float64() : arrow::utf8();
    rule.guess = {};
  }
  return StoreRules(plan.rules, plan.detail, discovery);
}

}  // namespace tenon
