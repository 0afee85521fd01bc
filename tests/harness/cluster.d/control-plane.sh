# etcd, the API server, the controllers, the scheduler and DNS. As in a cloud, they run on no node.

write_credentials() {
  local token
  token=$(openssl rand -hex 16)
  openssl genrsa -out sa.key 2048 2>/dev/null
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=harness-ca \
    -addext keyUsage=critical,keyCertSign -keyout ca.key -out ca.crt 2>/dev/null
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=harness -CA ca.crt -CAkey ca.key \
    -addext basicConstraints=CA:FALSE -keyout api.key -out api.crt \
    -addext "subjectAltName=IP:$CONTROL_PLANE_IP,IP:10.96.0.1,DNS:kubernetes.default.svc" 2>/dev/null
  echo "$token,admin,admin,system:masters" >tokens.csv
  set_issuers "[]"
  cat >kubeconfig <<END
{apiVersion: v1, kind: Config, current-context: harness,
 clusters: [{name: harness, cluster: {server: "https://$CONTROL_PLANE_IP:6443", certificate-authority: $STATE/ca.crt}}],
 users: [{name: admin, user: {token: "$token"}}],
 contexts: [{name: harness, context: {cluster: harness, user: admin}}]}
END
}

# The API server reloads this file when it changes.
set_issuers() {
  echo '{"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthenticationConfiguration", "jwt": '"$1}" \
    >"$STATE/authentication.new"
  mv "$STATE/authentication.new" "$STATE/authentication.json"
}

api_server() {
  setpriv --regid $API_SERVER_GROUP --clear-groups \
    kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $CONTROL_PLANE_IP \
    --tls-cert-file api.crt --tls-private-key-file api.key --token-auth-file tokens.csv \
    --authentication-config authentication.json --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/16 \
    --service-account-key-file sa.key --service-account-signing-key-file sa.key \
    --service-account-issuer https://kubernetes.default.svc --kubelet-preferred-address-types InternalIP \
    --enable-admission-plugins OwnerReferencesPermissionEnforcement,ExtendedResourceToleration
}

start_control_plane() {
  cat >Corefile <<END
cluster.local:53 {
  bind $CONTROL_PLANE_IP
  kubernetes cluster.local {
    kubeconfig $KUBECONFIG harness
  }
}
END
  start etcd --data-dir /run/etcd
  supervise api_server
  wait_for "API server" kubectl get --raw /readyz
  supervise kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --service-account-private-key-file sa.key --root-ca-file ca.crt --flex-volume-plugin-dir "$VOLUME_PLUGINS" \
    --kube-api-qps 100 --kube-api-burst 200
  supervise kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --pod-max-in-unschedulable-pods-duration 10s
  start coredns -conf Corefile
  wait_for "service account" kubectl get serviceaccount default
}

# Left running, the other two would back off their watches, and act on stale objects for minutes.
crash_api() { enter --mount --pid pkill -KILL -x 'kube-apiserver|kube-controller|kube-scheduler'; }
