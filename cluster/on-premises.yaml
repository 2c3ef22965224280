# Your own Linux machines, reached by SSH. Edit the four places marked EDIT, then from the
# repository's root run `ray up cluster/on-premises.yaml`. docs/cluster.md has the whole example.
cluster_name: geombench
auth_mode: token

provider:
  type: local
  # EDIT: addresses on a private network.
  head_ip: 10.0.0.10
  worker_ips: [10.0.0.11, 10.0.0.12]

auth:
  # EDIT: Ray copies this key to the head, so make one that opens only these hosts.
  ssh_user: researcher
  ssh_private_key: ~/.ssh/geombench

file_mounts:
  ~/geombench-cluster/code/README.md: README.md
  ~/geombench-cluster/code/pyproject.toml: pyproject.toml
  ~/geombench-cluster/code/platform: platform
  ~/geombench-cluster/code/datasets: datasets
  ~/geombench-cluster/code/search_spaces: search_spaces
rsync_exclude: [__pycache__]
cluster_synced_files:
  - ~/geombench-cluster/versions.txt

setup_commands:
  # EDIT: every host must see these two at the same paths.
  - |
    cat > ~/geombench-cluster/settings.sh <<'END'
    export GEOMBENCH_HOME=/mnt/shared/geombench
    export GEOMBENCH_SOURCE=/mnt/shared/ntu
    export PATH=~/geombench-cluster/venv/bin:$PATH
    END
  # EDIT: the cards that each host may use. A host that is not listed uses all of its own.
  - |
    cat > ~/geombench-cluster/start.sh <<'END'
    read -r _ _ address _ <<< "$SSH_CONNECTION"
    case $address in
      10.0.0.10) export CUDA_VISIBLE_DEVICES= ;;
      10.0.0.11) export CUDA_VISIBLE_DEVICES=0,1 ;;
    esac
    ulimit -n "$(ulimit -Hn)"
    exec ray start --node-ip-address="$address" "$@"
    END
  # `ray submit` runs whichever `python` an interactive shell finds.
  - >-
    grep -qs geombench-cluster/settings.sh ~/.bashrc ||
    printf '\n. ~/geombench-cluster/settings.sh\n' >> ~/.bashrc

head_setup_commands:
  - >-
    cd ~/geombench-cluster && python3 -m venv venv && venv/bin/pip install -q -e ./code &&
    venv/bin/pip freeze --exclude-editable > versions.txt
worker_setup_commands:
  # Workers install the head's versions. The lock is for hosts that share a home folder.
  - >-
    cd ~/geombench-cluster && flock venv.lock
    sh -c 'python3 -m venv venv && venv/bin/pip install -q -c versions.txt -e ./code'

head_start_ray_commands:
  - ray stop
  # Ray's second autoscaler never starts listed hosts. With statistics off Ray still posts one
  # report, unless it has no address for it.
  - >-
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL=none
    bash ~/geombench-cluster/start.sh --head --port=6379 --disable-usage-stats
    --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - bash ~/geombench-cluster/start.sh --address="$RAY_HEAD_IP:6379"
