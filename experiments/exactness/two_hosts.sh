#!/bin/sh
# Trains across two hosts, made as network namespaces of this machine, and compares the result with
# that of one process. Needs Linux, root, iproute2 and MPICH's mpirun.
set -eu
scratch=$(mktemp -d)
trap 'ip netns del her-host1; ip netns del her-host2; rm -r "$scratch"' EXIT
trap "exit 1" INT TERM
ip netns add her-host1
ip netns add her-host2
ip link add wire netns her-host1 type veth peer name wire netns her-host2
for n in 1 2; do
    ip -n "her-host$n" address add "10.77.0.$n/24" dev wire
    ip -n "her-host$n" link set wire up
    ip -n "her-host$n" link set lo up
done

# Stands in for ssh: enters the namespace that has the address, under that host's name.
cat > "$scratch/enter" <<'END'
#!/bin/sh
host=her-host${1##*.}
shift
exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
END
chmod +x "$scratch/enter"

# Otherwise MPI finds that the two share their memory, and leaves the wire unused.
export UCX_TLS=tcp,self
sleep 2  # until the link has come up
settings="--exact --num-workers 3 --n-cycles 3 --n-epochs 2 --n-test-rollouts 10"
"$scratch/enter" 10.77.0.1 "mpirun -launcher rsh -launcher-exec $scratch/enter" \
    "-iface wire -hosts 10.77.0.1,10.77.0.2 -np 2 her train $settings --run-dir $scratch/two"
sent=$(ip netns exec her-host2 cat /sys/class/net/wire/statistics/tx_bytes)
echo "The second host sent $sent bytes."
test "$sent" -gt 100000000
her train $settings --run-dir "$scratch/one" > /dev/null
cmp "$scratch/one/policy.safetensors" "$scratch/two/policy.safetensors"
echo "Two hosts and one process give the same policy."
