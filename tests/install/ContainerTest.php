<?php

namespace Yoke\Tests;

require_once __DIR__ . '/InstallCase.php';

/** No container runs here. The files go to the programs that parse them, and their settings to a real server. */
final class ContainerTest extends InstallCase
{
    public function testTheComposeFilesSettingsServeItsApplication(): void
    {
        $result = $this->succeed([self::tool('docker-compose'), '--file', self::packaged('docker/compose.yaml'), 'config', '--format=json']);
        $this->assertSame('', $result->stderr);
        $service = json_decode($result->stdout, true)['services']['app'];
        $dockerfile = file_get_contents("{$service['build']['context']}/{$service['build']['dockerfile']}");
        $this->assertStringContainsString("LISTEN_ADDR=:{$service['ports'][0]['target']} ", $dockerfile);

        [$volume] = $service['volumes'];
        $env = str_replace($volume['target'], '{dir}/app', $service['environment']);
        $server = $this->server('', env: $env, files: Folder::filesOf($volume['source'], 'app/'), args: ['serve']);
        $this->assertStringStartsWith('Hello, world!', $server->get()->body);
        $this->assertSettingsAreKnown($env);
        $this->assertSame(1, preg_match('~^HEALTHCHECK .*:9090(/\w+)~m', $dockerfile, $check));
        $this->assertSame(200, $server->internal($check[1])->status);
        $this->assertGreaterThanOrEqual($this->secondsToStop($server), (int) $service['stop_grace_period']);
    }

    public function testTheDockerfileInstallsEachLibraryThatPhpDoesNotBring(): void
    {
        $depends = $this->succeed(['dpkg-deb', '--field', glob(Build::directory() . '/yoke_*.deb')[0], 'Depends'])->stdout;
        $needed = explode(', ', preg_replace('/(t64)? \(.*?\)|\n/', '', $depends));
        preg_match('/--no-install-recommends \\\\\n *(.*) \\\\/', file_get_contents(self::packaged('docker/Dockerfile')), $installed);
        $this->assertEqualsCanonicalizing(preg_grep('/^(libphp|libc6|libssl)/', $needed, PREG_GREP_INVERT), explode(' ', $installed[1]));
    }

    public function testThePodsSettingsAndProbesFitTheServer(): void
    {
        [$deployment, , , $autoscaler] = self::yaml(self::packaged('kubernetes/yoke.yaml'));
        $pod = $deployment['spec']['template']['spec'];
        [$container] = $pod['containers'];
        $env = array_column($container['env'], 'value', 'name');
        $ports = array_column($container['ports'], 'containerPort', 'name');
        $this->assertSame([":{$ports['http']}", "0.0.0.0:{$ports['internal']}"], [$env['LISTEN_ADDR'], $env['INTERNAL_ADDR']]);
        $this->assertSettingsAreKnown($env);

        $server = $this->launch(Script::worker('', boot: 'gate();'), env: array_diff_key($env, ['LISTEN_ADDR' => 0, 'INTERNAL_ADDR' => 0]));
        $probe = fn () => array_map(
            fn ($kind) => $server->internal($container["{$kind}Probe"]['httpGet']['path'])->status,
            ['startup', 'readiness', 'liveness'],
        );
        $this->assertSame([503, 503, 200], $probe());
        $server->gate()->open();
        $server->waitUntilReady();
        $this->assertSame([200, 200, 200], $probe());
        $this->assertGreaterThanOrEqual($this->secondsToStop($server), $pod['terminationGracePeriodSeconds']);

        $metric = $autoscaler['spec']['metrics'][0]['pods']['metric']['name'];
        $this->assertSame(0, $server->metric($metric));
        [$adapter] = self::yaml(self::packaged('kubernetes/prometheus-adapter-values.yaml'));
        $this->assertStringStartsWith($metric . '{', $adapter['rules']['custom'][0]['seriesQuery']);
    }

    public function testAnApiServerAcceptsTheManifestsInARestrictedNamespace(): void
    {
        $kubectl = $this->startApiServer();
        $kubectl('create', 'namespace', 'app');
        $this->assertSame(0, $kubectl('label', 'namespace', 'app', 'pod-security.kubernetes.io/warn=restricted')->exitCode);
        $result = $kubectl('apply', '--namespace=app', '--validate=strict', '--warnings-as-errors', '--filename', self::packaged('kubernetes/yoke.yaml'));
        $this->assertSame([0, 4], [$result->exitCode, substr_count($result->stdout, "/yoke created\n")], $result->output());
    }

    private function assertSettingsAreKnown(array $env): void
    {
        preg_match_all('/  \((\w+)\)$/m', $this->yoke(['--help'])->stdout, $known);
        $this->assertSame([], array_diff(array_keys($env), $known[1]));
    }

    private function secondsToStop(Server $server): int
    {
        $config = $server->internal('/config')->json();
        return $config['drain_delay_seconds'] + $config['drain_timeout_seconds'] + 5;
    }

    /** Returns kubectl, for a cluster that has no node. */
    private function startApiServer(): \Closure
    {
        $folder = new Folder();
        $dir = $folder->path;
        [$etcd, $peer, $port] = ["http://127.0.0.1:{$this->reservePort()}", "http://127.0.0.1:{$this->reservePort()}", $this->reservePort()];
        $token = bin2hex(random_bytes(16));
        $this->succeed(['openssl', 'genrsa', '-out', "$dir/accounts.key", '2048']);
        $this->spawn([
            self::tool('etcd'), "--data-dir=$dir/etcd", '--unsafe-no-fsync', "--listen-client-urls=$etcd", "--advertise-client-urls=$etcd",
            "--listen-peer-urls=$peer", "--initial-advertise-peer-urls=$peer", "--initial-cluster=default=$peer",
        ]);
        $this->waitUntil(fn () => str_contains((string) @file_get_contents("$etcd/health"), '"true"'), 'etcd', 120);
        $apiServer = $this->spawn([
            self::tool('kube-apiserver'), "--etcd-servers=$etcd", "--cert-dir=$dir", '--bind-address=127.0.0.1', "--secure-port=$port",
            '--advertise-address=127.0.0.1', '--endpoint-reconciler-type=none', '--service-cluster-ip-range=192.0.2.0/24',
            '--service-account-issuer=test', "--service-account-key-file=$dir/accounts.key",
            "--service-account-signing-key-file=$dir/accounts.key",
            '--token-auth-file=' . $folder->write('tokens', "$token,test,1,system:masters\n"),
        ]);
        $kubectl = fn (string ...$args) => Process::run(
            [self::tool('kubectl'), "--server=https://127.0.0.1:$port", "--certificate-authority=$dir/apiserver.crt", "--token=$token", ...$args],
            ['HOME' => $dir],
            seconds: 120,
        );
        // Its own Service shows that it can hand out addresses.
        $isReady = fn () => Client::canConnect("127.0.0.1:$port") && $kubectl('get', '--raw=/readyz')->exitCode === 0
            && $kubectl('get', 'service', 'kubernetes')->exitCode === 0;
        $this->waitUntil(fn () => !$apiServer->isRunning() || $isReady(), 'the API server', 300);
        $this->assertTrue($apiServer->isRunning(), substr($apiServer->stderr(), -3000));
        return $kubectl;
    }
}
