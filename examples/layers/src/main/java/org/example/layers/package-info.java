/** Models made from zero4j's layers, as a user would write them. */
@NullMarked
package org.example.layers;

import org.jspecify.annotations.NullMarked;
