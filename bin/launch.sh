# Sourced by the launchers, in a checkout or in a bundle: sets `root`, and defines `launch`.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")

# launch MORE_CLASS_PATH ARGUMENT...: replaces this shell with the JVM.
launch() {
  local java=$root/jre/bin/java jars=$root/lib own=() options
  if [[ -f $root/pom.xml ]]; then
    java=$("$root/bin/find-jdk")/bin/java
    jars=$root/target/launcher/lib
    "$root/bin/build"
  fi

  local cuda=${ZERO4J_CUDA_LIBS:-${XDG_DATA_HOME:-${HOME:-}/.local/share}/zero4j/cuda/lib}
  if [[ -d $cuda ]]; then
    # The JVM itself must not look there: it would warn of conda's libgcc_s.so, which is a script.
    own=("-Djava.library.path=${LD_LIBRARY_PATH:-/usr/lib}")
    export ZERO4J_CUDA_LIBS=$cuda LD_LIBRARY_PATH=$cuda${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  elif [[ -n ${ZERO4J_CUDA_LIBS:-} ]]; then
    echo "warning: ZERO4J_CUDA_LIBS is $cuda, which is no folder, so only the system's libraries are found: name the one folder that holds libcudart.so.13 and the others, or unset it" >&2
    unset ZERO4J_CUDA_LIBS
  fi

  # With no locale, as in most containers, the JVM could open only files whose names are ASCII.
  if [[ -z ${LC_ALL:-}${LC_CTYPE:-}${LANG:-} ]]; then
    export LC_CTYPE=C.UTF-8
  fi

  read -rd '' -a options <<<"${ZERO4J_JAVA_OPTS:-}" || true
  exec "$java" "@$root/bin/jvm.options" "${own[@]}" "${options[@]}" -cp "$jars/*${1:+:$1}" "${@:2}"
}
