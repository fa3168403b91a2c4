# Sourced by the launchers, in a checkout or in a bundle: sets `root`, and defines `launch`.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")

# A launcher may change these: what stands before `java`, and the Vector API for the CPU's loops.
prefix=()
modules=(--add-modules=jdk.incubator.vector)

# launch MORE_CLASS_PATH ARGUMENT...: replaces this shell with the JVM.
launch() {
  local java=$root/jre/bin/java jars=$root/lib own=() options

  # Under no locale, C, or one that is not installed, the JVM could open only names in ASCII.
  case $(locale charmap 2>&1) in
    '' | ANSI_X3.4-1968 | *ASCII | *' '*) export LC_ALL=C.UTF-8 ;;
  esac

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
    echo "zero4j: ZERO4J_CUDA_LIBS is $cuda, which is no folder: name the one folder that holds libcudart.so.13 and the others, or unset it" >&2
    exit 2
  fi

  read -rd '' -a options <<<"${ZERO4J_JAVA_OPTS:-}" || true
  exec "${prefix[@]}" "$java" "@$root/bin/jvm.options" "${modules[@]}" "${own[@]}" "${options[@]}" -cp "$jars/*${1:+:$1}" "${@:2}"
}
