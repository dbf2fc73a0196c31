#include "runtime/operator/latitude.h"

#include <arrow/type.h>

#include "runtime/values/inferred.h"
#include "runtime/values/types.h"

namespace tenon {

bool KeysAreValues(const TypePtr& a, const TypePtr& b) {
  const Kind kind = KindOf(*a);
  return a->Equals(*b) && a->id() != arrow::Type::EXTENSION && kind != Kind::kFloat &&
         kind != Kind::kOther && !ReadsAsTimes(a) && !ReadsAsTimes(b);
}

}  // namespace tenon
