#pragma once

namespace tenon {

/// If this program is part of the relocatable archive, tells its libraries where their plugins and
/// the trusted certificates are. It sets variables that the user has not, so call it before any
/// thread starts.
void FindBundledFiles();

}  // namespace tenon
