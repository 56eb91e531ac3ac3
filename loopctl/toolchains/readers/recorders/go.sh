# Stands in for `go`, which takes no listener. It runs `go test` verbosely, keeps that output as a
# record (see readers/record.py), and prints what go would have. `$go` is set above this text.
here=${0%/*}
case :$PATH: in *":$here:"*)  # so that a go which a test starts is not recorded
  path=:$PATH:
  path=${path%%":$here:"*}:${path#*":$here:"}
  path=${path#:}
  PATH=${path%:}
esac
[ "$1" = test ] || exec "$go" "$@"
shift

is_verbose= names_packages= previous= options=
for word in $GOFLAGS "$@"; do
  case $word in
    -C | -C=* | -c | -n | -h | -*help | -*list | -*list=* | -*bench | -*bench=* | -*fuzz | -*fuzz=*)
      exec "$go" test "$@" ;;
    -v | -v=true | --v | -test.v | -json | -json=true | --json) is_verbose=1 ;;
    -run | -run=* | -test.run=*) ;;  # what a retry may change, as are the packages
    -*) options="$options $word" ;;
    *) case $previous in
         -*=*) names_packages=1 ;;
         -run) ;;
         -args | -count | -cpu | -exec | -mod | -o | -p | -parallel | -shuffle | -skip | -tags \
           | -timeout | -vet | -cover?* | -*flags | -*profile) options="$options $word" ;;
         *) names_packages=1 ;;
       esac ;;
  esac
  previous=$word
done

folder=${here%/*}
stem=$folder/$(printf %06d $(ls "$folder" | wc -l))-$$  # records sort in the order of their starts
settings=$({ echo "$options"; env | grep -Ev '^(_|SHLVL|OLDPWD)='; } | cksum)
{
  printf 'runner\tgo\nplace\t%s\nsettings\t%s\n' "$PWD" "$settings" >"$stem.record" &&
    echo 'loopctl: go test is verbose' >"$stem.output"
} 2>/dev/null || exec "$go" test "$@"

# Without -v, go shows a test's log only if the test fails. When it is given packages, it shows
# nothing of one that passes but its last line.
without_verbosity() {
  awk -v names_packages="$names_packages" '
    function show(i) { for (i = 0; i < size; i++) print held[i]; size = 0; fflush() }
    function keep_log(name, indent, i) {
      for (i = 0; i < lines[name]; i++) held[size++] = indent logs[name, i]
    }
    /^=== (RUN|PAUSE|CONT|NAME) / { test = $3; if ($2 == "RUN") lines[test] = 0; next }
    /^ *--- (PASS|SKIP): / { test = ""; next }
    /^ *--- FAIL: / { held[size++] = $0; keep_log($3, substr($0, 1, index($0, "-") - 1)); next }
    /^    / && test != "" { logs[test, lines[test]++] = $0; next }
    /^ok  \t/ && names_packages { size = 0 }
    { held[size++] = $0 }
    /^(ok  |FAIL|\?   )\t/ { show() }
    END { show() }'
}

trap : INT  # after a timeout, what go has printed must still arrive
{
  if [ "$is_verbose" ]; then "$go" test "$@"; else "$go" test -v "$@"; fi
  echo $? >"$stem.code"
} | (
  trap '' INT
  tee -a "$stem.output" | if [ "$is_verbose" ]; then cat; else without_verbosity; fi
)
exit "$(cat "$stem.code" 2>/dev/null || echo 130)"
