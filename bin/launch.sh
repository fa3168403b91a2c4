# Sourced by the launchers, in a checkout or in a bundle: sets `root`, and defines `launch`.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")

# launch MORE_CLASS_PATH ARGUMENT...: replaces this shell with the JVM.
launch() {
  local java=$root/jre/bin/java jars=$root/lib options
  if [[ -f $root/pom.xml ]]; then
    java=$("$root/bin/find-jdk")/bin/java
    jars=$root/target/launcher/lib
    "$root/bin/build"
  fi

  local cuda=${ZERO4J_CUDA_LIBS:-${XDG_DATA_HOME:-${HOME:-}/.local/share}/zero4j/cuda/lib}
  if [[ -d $cuda ]]; then
    export LD_LIBRARY_PATH=$cuda${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  fi

  read -rd '' -a options <<<"${ZERO4J_JAVA_OPTS:-}" || true
  exec "$java" "@$root/bin/jvm.options" "${options[@]}" -cp "$jars/*${1:+:$1}" "${@:2}"
}
