//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// byInterface keeps a Dubbo 3 provider from also registering by application.
const byInterface = "application.register-mode=interface"

func TestDubboConsumerCallsAProviderThatOnlyTheSidecarRegistered(t *testing.T) {
	eachDubbo(t, func(t *testing.T, f *fleet) {
		// The provider refuses a call without its token, which only our node can tell.
		ours := f.unregistered("ours", "provider.token=s3cret")
		// Dubbo 3 ignores all weights whenever a provider without one comes first.
		java, caller := f.provider("java", byInterface, "provider.weight=100"), f.consumer()
		awaitReady(java.javaPeer, ours.javaPeer, caller.javaPeer)
		caller.awaitAnswersFrom("java")

		// The provider stays up throughout, so the consumer follows our node and not
		// its own connection.
		healthy := filepath.Join(t.TempDir(), "healthy")
		must(t, os.WriteFile(healthy, nil, 0o600))
		sidecar := f.sidecarFor(ours, "--weight=300", "--tag=a,b", "--meta=token=s3cret", "--meta=owner=张三", "--check=exec:test -e "+healthy)
		caller.awaitAnswersFrom("java ours")

		// Ten points are seven standard deviations.
		share := 0
		for range 10 {
			share += caller.call()["ours"]
		}
		if share < 650 || share > 850 {
			t.Errorf("weight 300 beside 100 got %d of 1000 calls", share)
		}

		must(t, os.Remove(healthy))
		caller.awaitAnswersFrom("java")
		must(t, os.WriteFile(healthy, nil, 0o600))
		caller.awaitAnswersFrom("java ours")

		f.nodes.Put(applicationRule, ruleDocument(applicationRule, "disabled: true", "addresses: ['"+ours.addr()+"']"))
		caller.awaitAnswersFrom("java")
		sidecar.AwaitInstances(greeter, java.addr())
		if got := sidecar.Status().Headline; !strings.Contains(got, "not getting traffic") || !strings.Contains(got, applicationRule) {
			t.Errorf("under a rule that disables it, the status is %q", got)
		}
		f.nodes.Remove(applicationRule)
		caller.awaitAnswersFrom("java ours")

		// A plain HTTP service of the same name must stay hidden from the consumer,
		// also when it is all that is left beside ours.
		web := rig.StartService(t, "127.0.0.1")
		rig.StartSidecar(t, f.zk, web.Flags(greeter, rig.Fast...)...).AwaitPhase(api.Registered)
		java.quit()
		caller.awaitAnswersFrom("ours")
	})
}

func TestDubboConsumerSelectsOurIPv6NodeByGroupAndVersion(t *testing.T) {
	eachDubbo(t, func(t *testing.T, f *fleet) {
		protocol := map[string]string{"dubbo2": "dubbo", "dubbo3": "tri"}[f.module]
		ours, caller := f.unregistered("ours", "protocol.name="+protocol, "provider.group=eu", "provider.version=1.0.0"), f.consumer()
		awaitReady(ours.javaPeer, caller.javaPeer)
		f.sidecarFor(ours, "--advertise=::1", "--protocol", protocol, "--meta=group=eu", "--meta=version=1.0.0", "--meta=dubbo.tag=gray")

		caller.awaitAnswersFrom("ours", "group=eu", "version=1.0.0", "tag=gray")
		for _, reference := range []string{"group=us version=1.0.0 tag=gray", "group=eu version=2.0.0 tag=gray"} {
			if got := caller.call(reference); got["ours"] > 0 {
				t.Errorf("with %s: %v", reference, got)
			}
		}
	})
}

func TestSelfRegisteredProvidersResolveAndTakeCallsThroughAnUpstream(t *testing.T) {
	eachDubbo(t, func(t *testing.T, f *fleet) {
		byApplication := map[string][]string{
			"dubbo2": {"registry.address=zookeeper://" + f.zk + "?registry-type=service", "metadata-report.address=zookeeper://" + f.zk},
			"dubbo3": {"application.register-mode=instance"},
		}
		// Dubbo dials the host's own address in place of any in 127/8, but leaves ::1 alone.
		upstream := func() string { return "[::1]:" + strconv.Itoa(zktest.Port(t)) }
		providers := []struct {
			provider
			name, service, upstream string
		}{
			{f.provider("till", byInterface), "till", greeter, upstream()},
			// The tag keeps it out of the interface's plain name.
			{f.provider("shop", append(byApplication[f.module], "provider.tag=gray")...), "shop", "shop", upstream()},
		}
		// This consumer knows no registry. It has only the sidecar's ports.
		caller := f.consumer("registry.address=N/A", "config-center.address=")
		awaitReady(providers[0].javaPeer, providers[1].javaPeer, caller.javaPeer)
		var flags []string
		for _, p := range providers {
			flags = append(flags, "--upstream", p.service+"=tcp://"+p.upstream)
		}
		sidecar := rig.StartSidecar(t, f.zk, flags...)

		for _, p := range providers {
			sidecar.AwaitInstances(p.service, p.addr())
			name := strings.ToLower(p.service) + ".zk.local"
			if got := lookUp(t, sidecar, name, dns.TypeA); !slices.Equal(got, []string{hostIP}) {
				t.Errorf("%s has the addresses %q", name, got)
			}
			if got := lookUp(t, sidecar, "dubbo."+name, dns.TypeSRV); len(got) != 1 || !strings.Contains(got[0], " "+p.port+" ") {
				t.Errorf("%s has the SRV records %q", name, got)
			}
			caller.awaitAnswersFrom(p.name, "url=dubbo://"+p.upstream)
		}
		for _, p := range providers {
			p.quit()
			sidecar.AwaitInstances(p.service)
		}
	})
}

// lookUp returns the data of each answer, as a zone file has it.
func lookUp(t *testing.T, sidecar *rig.Sidecar, name string, qtype uint16) (answers []string) {
	t.Helper()
	reply, err := sidecar.Query("udp", name, qtype)
	must(t, err)
	for _, record := range reply.Answer {
		answers = append(answers, strings.TrimPrefix(record.String(), record.Header().String()))
	}
	return answers
}
