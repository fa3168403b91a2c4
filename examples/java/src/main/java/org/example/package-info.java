/** Programs that shard ND4J, DL4J and SameDiff models, as a user would write them. */
@NullMarked
package org.example;

import org.jspecify.annotations.NullMarked;
