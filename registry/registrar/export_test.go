package registrar

import "time"

const RetryRefusal = retryRefusal

func (r *Registrar) SetConsumerDelay(delay time.Duration) { r.byApplication.ConsumerDelay = delay }
