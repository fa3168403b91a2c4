/** The ranks as a mesh with named axes, and the parameters that are divided along them. */
@Internal
@NullMarked
package io.zero4j.sharding.mesh;

import io.zero4j.runtime.Internal;
import org.jspecify.annotations.NullMarked;
