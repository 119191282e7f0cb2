<?php

namespace Yoke\Tests;

require_once 'Symfony/Component/Yaml/autoload.php';

/** The base of the tests that `scripts/test --install` runs. */
abstract class InstallCase extends ServerTestCase
{
    private const SLOW_SECONDS = 1500;

    private array $reservations = [];
    private array $managers = [];

    protected static function packaged(string $name): string
    {
        return Build::checkout() . "/packaging/$name";
    }

    protected static function tool(string $name): string
    {
        return (getenv('YOKE_TEST_TOOLS') ?: throw new \RuntimeException('Run scripts/test --install')) . "/$name";
    }

    /** The documents of a YAML file. */
    protected static function yaml(string $path): array
    {
        return array_map(\Symfony\Component\Yaml\Yaml::parse(...), explode("\n---\n", file_get_contents($path)));
    }

    protected function succeed(array $command, array $env = []): Result
    {
        $result = Process::run($command, $env, '/', self::SLOW_SECONDS);
        $this->assertSame(0, $result->exitCode, implode(' ', $command) . "\n" . substr($result->output(), -5000));
        return $result;
    }

    /** A port that stays ours while nothing listens on it. A server can bind it if it sets SO_REUSEADDR. */
    protected function reservePort(): int
    {
        $this->reservations[] = $socket = stream_socket_server('tcp://127.0.0.1:0', flags: STREAM_SERVER_BIND);
        return (int) explode(':', stream_socket_get_name($socket, false))[1];
    }

    /** Returns the root of a minimal Debian, with the hello example in /srv/first. */
    protected function freshDebian(): string
    {
        $root = (new Folder())->path . '/debian';
        $this->succeed(['cp', '--archive', getenv('YOKE_TEST_DEBIAN') ?: $this->fail('Run scripts/test --install'), $root]);
        $this->succeed(['cp', '/etc/hosts', '/etc/resolv.conf', "$root/etc"]);
        $this->succeed(['cp', '--recursive', Build::checkout() . '/examples/hello', "$root/srv/first"]);
        file_put_contents("$root/etc/dpkg/dpkg.cfg.d/unsafe-io", "force-unsafe-io\n");
        return $root;
    }

    /** Makes a shell script PID 1 of that system, which sees no file of this one. */
    protected static function inside(string $root, string $script): array
    {
        return [
            'unshare', '--mount', '--pid', '--fork', '--kill-child', 'sh', '-ec',
            'mount --rbind /dev "$0/dev"; mount -t proc proc "$0/proc"; exec chroot "$0" "$@"', $root,
            'env', 'PATH=/usr/local/bin:/usr/sbin:/usr/bin', 'DEBIAN_FRONTEND=noninteractive', 'sh', '-ec', $script,
        ];
    }

    /** The commands of an installed unit, by their keys. */
    private static function commandsOf(string $unitFile): array
    {
        preg_match_all('/^(Exec\w+)=(.*)$/m', str_replace('$$', '$', file_get_contents($unitFile)), $lines);
        return array_combine($lines[1], $lines[2]);
    }

    /** Starts a unit as systemd would, and waits until it is ready. */
    protected function startService(string $root, string $unitFile, array $env): Process
    {
        $manager = new ServiceManager(isAbstract: true);
        $command = self::inside($root, 'exec ' . self::commandsOf($root . $unitFile)['ExecStart']);
        $service = $this->spawn($command, $env + ['NOTIFY_SOCKET' => $manager->name]);
        $this->assertSame("READY=1\nSTATUS=Serving", Wait::poll($manager->poll(...), 90), $service->stdout() . $service->stderr());
        $this->managers[] = $manager;
        return $service;
    }

    protected function stopService(Process $service): void
    {
        posix_kill(Proc::children($service->pid)[0], SIGTERM);
        $result = $service->wait();
        $this->assertSame([0, [], ''], [$result->exitCode, $result->logs(level: 'ERROR'), $result->stderr]);
    }

    /** Serves the example, and deploys a second release by a reload. */
    protected function assertTheServiceWorks(string $root, string $unitFile): void
    {
        $env = [
            'YOKE_APP' => '/srv/current', 'WORKER_MODE_ENABLED' => 'true', 'DOCUMENT_ROOT' => 'public',
            'ENTRY_FILE' => '../worker.php', 'LISTEN_ADDR' => $address = '127.0.0.1:' . $this->reservePort(),
        ];
        symlink('first', "$root/srv/current");
        $service = $this->startService($root, $unitFile, $env);
        $this->assertStringStartsWith("Hello, Ada!\n", (new Client($address))->get('/?name=Ada')->body);
        $this->assertResponse(200, file_get_contents("$root/srv/first/public/robots.txt"), (new Client($address))->get('/robots.txt'));

        $this->succeed(self::inside($root, 'cd /srv; cp -r first second; sed -i s/Hello/Welcome/ second/worker.php; ln -sfn second current'));
        $this->succeed(self::inside($root, self::commandsOf($root . $unitFile)['ExecReload']), $env);
        $this->assertStringStartsWith("Welcome, world!\n", (new Client($address))->get()->body);
        $this->stopService($service);
    }
}
