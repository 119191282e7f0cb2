<?php

namespace Yoke\Tests;

/** Settings from end to end. tests/unit/config_test.c has the spellings of each kind of value. */
final class SettingsTest extends ServerTestCase
{
    public function testTheManualsPageIsUpToDate(): void
    {
        $this->assertStringEqualsFile(
            Build::checkout() . '/docs/settings.md',
            $this->yoke(['config', '--manual'])->stdout,
            'Run: build/yoke config --manual > docs/settings.md',
        );
    }

    public function testCheckAcceptsAGoodConfigurationWithoutRunningIt(): void
    {
        $folder = new Folder();
        $folder->write('worker.php', '<?php touch(__DIR__ . "/ran");');
        $taken = stream_socket_server('tcp://127.0.0.1:0');
        $env = ['LISTEN_ADDR' => stream_socket_get_name($taken, false), 'INTERNAL_ADDR' => '0.0.0.0:9090'];

        $result = $this->yoke(['config', '--check', 'worker.php'], $env, $folder->path);
        $this->assertSame(0, $result->exitCode);
        $this->assertMatchesRegularExpression('/^config: OK\n  ! .*set INTERNAL_ALLOW_IPS\n($|\nYoke \(PHP)/', $result->stdout);
        $this->assertFileDoesNotExist("$folder->path/ran");
    }

    public function testCheckListsEveryFault(): void
    {
        $env = ['PHP_WORKERS' => '4:2', 'RATE_LIMIT' => '10', 'ERROR_PAGES_DIR' => 'errors'];
        $result = $this->yoke(['config', '--check', 'missing.php', '--log-level', 'loud'], $env, (new Folder())->path);
        $this->assertSame(1, $result->exitCode);
        $this->assertStringMatchesFormat(<<<'TEXT'
            config: INVALID
              - PHP_WORKERS is "4:2", but must be %s
              - --log-level is "loud", but must be trace, debug, info, warn or error
              - RATE_LIMIT is set, but Yoke has no rate limit %s
              - ENTRY_FILE is "%s/missing.php", which does not exist: %s
              ! ERROR_PAGES_DIR is ignored: Yoke has no error pages
            TEXT, rtrim($result->stdout));
    }

    public function testAnEnvironmentFileWithWindowsLineEndsWorks(): void
    {
        $server = $this->worker('echo "ok";', env: [
            'WORKER_MODE_ENABLED' => "True\r",
            'DOCUMENT_ROOT' => "public/\r",
            'ENTRY_FILE' => " ../worker.php\r",
            'LISTEN_ADDR' => "127.0.0.1:0\r",
            'PHP_WORKERS' => "1:3\r",
            'MAX_BODY_SIZE' => "1k\r",
            'ACCESS_LOG' => "\r",
        ]);
        $this->assertResponse(200, 'ok', $server->post('/', str_repeat('x', 1024)));
        $this->assertSame(413, $server->post('/', str_repeat('x', 1025))->status);
    }

    public function testConfigShowsEffectiveValuesAndNoPrivateOnes(): void
    {
        $server = $this->worker(
            '',
            env: ['PHP_WORKERS' => '1:16', 'MAX_CONNECTIONS' => 7, 'INTERNAL_ALLOW_IPS' => '127.0.0.1'],
            ini: ['mysqli.default_pw' => 'hunter2'],
            args: ['--max-connections', 50],
        );
        $response = $server->internal('/config');
        $expected = [
            'worker_mode_enabled' => true,
            'entry_file' => "$server->dir/worker.php",
            'php_workers' => '1:16',
            'worker_max_memory_mib' => null,
            'queue_capacity' => 2048,
            'max_connections' => 50,
            'log_format' => 'json',
            'access_log' => 'off',
        ];
        $this->assertSame('application/json', $response->header('Content-Type'));
        $this->assertSame($expected, array_intersect_key($response->json(), $expected));
        $this->assertDoesNotMatchRegularExpression('/hunter2|internal|yoke\.sock/', $response->body);
    }

    public function testDefaultSizesFollowTheAffinityMask(): void
    {
        $cpu = (int) Proc::status(getmypid(), 'Cpus_allowed_list');
        $server = $this->worker('', env: ['PHP_WORKERS' => null], wrapper: ['taskset', '--cpu-list', $cpu]);
        $fields = $server->waitForLog('CPU count for default sizing')->fields;
        $this->assertSame([1, 2, 1], [$fields['cpus'], $fields['php_workers'], $fields['tokio_workers']]);
        $this->assertSame('2 (auto)', $server->internal('/config')->json()['php_workers']);
    }

    public function testPhpIniIsLoadedAndLoggedAndDefinesOverrideIt(): void
    {
        $server = $this->worker(
            'echo json_encode(array_map("ini_get", ["precision", "user_agent", "include_path", "error_reporting", "from"]));',
            files: ['conf/php.ini' => "precision=7\nuser_agent=from-file\n"],
            args: ['--php-ini', 'conf', '-dprecision=9', '-d', 'include_path=.:/a;b', '-d', 'error_reporting=E_ERROR | E_PARSE', '-d', 'from'],
        );
        $this->assertSame(['9', 'from-file', '.:/a;b', '5', '1'], $server->get()->json());
        $this->assertSame("$server->dir/conf/php.ini", $server->waitForLog('php_ini=')->fields['php_ini']);
    }

    public function testWorkerFileStillWorksAndSettingsThatWeLackAreNamed(): void
    {
        $server = $this->worker('echo "ok";', env: [
            'WORKER_MODE_ENABLED' => null,
            'ENTRY_FILE' => null,
            'WORKER_FILE' => '../worker.php',
            'RATE_WINDOW_SECONDS' => 20,
            'RATE_LIMIT' => 0,
        ]);
        $server->expectLog('WORKER_FILE is deprecated', 'WARN', 1)->expectLog('RATE_WINDOW_SECONDS is ignored', 'WARN', 1);
        $this->assertResponse(200, 'ok', $server->get());
    }
}
