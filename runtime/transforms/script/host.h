#pragma once

#include "runtime/transforms/script/engine.h"

namespace tenon {

/// Gives the object of native functions that hop.js builds on.
Result<ScriptValue> MakeHost(ScriptEngine& engine);

}  // namespace tenon
