//! A namespace with a mesh, the `restricted` standard, a LimitRange and a quota together.
//!
//! With `TOWLINE_TEST_HOSTILE` set, [`Namespace::new`] gives one, so that ordinary tests meet all of that too.

use super::{Injector, Namespace, Value, json};

pub fn is_wanted() -> bool {
    std::env::var_os("TOWLINE_TEST_HOSTILE").is_some()
}

/// What the `restricted` standard asks of a container.
pub fn security_context() -> Value {
    json!({
        "runAsNonRoot": true, "runAsUser": 1337, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    })
}

/// Gives the namespace its policies. The mesh lasts as long as the result.
pub fn impose(ns: &Namespace) -> Injector {
    let mut native = Namespace::container("mesh-proxy", "trap 'exit 0' TERM; echo from the mesh; sleep 3600 & wait");
    native["restartPolicy"] = "Always".into();
    // It comes last, since kubectl takes a pod's first container for its main one.
    let mut plain = Namespace::container("mesh-agent", "echo from the agent");
    for container in [&mut native, &mut plain] {
        container["securityContext"] = security_context();
    }
    let additions = vec![("/spec/initContainers/0".into(), native), ("/spec/containers/-".into(), plain)];
    let mesh = Injector::adding(ns, additions, "mesh-proxy");
    ns.set_limits(json!([{
        "type": "Container",
        "min": {"cpu": "20m", "memory": "24Mi"},
        "max": {"cpu": "900m", "memory": "200Mi"},
        "defaultRequest": {"cpu": "20m", "memory": "24Mi"},
    }]));
    ns.set_quota("limits.cpu=20,limits.memory=8Gi,pods=12,count/jobs.batch=20");
    ns.set_pod_security("enforce");
    mesh
}
