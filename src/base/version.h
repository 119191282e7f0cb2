/* What this binary was built from. The build generates the definitions. */
#pragma once

extern const char yoke_version[];

/* A digest of the source. `yoke` and `yoke-engine` share memory layouts, so theirs must be equal. */
extern const char yoke_build_id[];
