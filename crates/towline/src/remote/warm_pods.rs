//! The warm pods that the service keeps for the caller's token.

use super::control::repeat_until_done;
use super::service::Remote;
use crate::connection::WarmPods;
use crate::error::Result;
use crate::model::WarmPod;
use crate::wire::WarmPodQuery;
use async_trait::async_trait;
use reqwest::Method;

#[async_trait]
impl WarmPods for Remote {
    async fn warm_pods(&self) -> Result<Vec<WarmPod>> {
        self.api()?.get(&["warm-pods"], &WarmPodQuery { namespace: self.settings.namespace.clone() }).await
    }

    async fn stop_warm_pod(&self, pod: &WarmPod) -> Result<()> {
        let api = self.api()?;
        let query = WarmPodQuery { namespace: Some(pod.namespace.clone()) };
        repeat_until_done(api, || api.request(Method::DELETE, &["warm-pods", &pod.name], &query)).await
    }
}
