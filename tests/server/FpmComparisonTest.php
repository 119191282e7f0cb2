<?php

namespace Yoke\Tests;

/** What `yoke config --check` says of PHP-FPM. */
final class FpmComparisonTest extends ServerTestCase
{
    private const FPM = '/usr/sbin/php-fpm' . PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION;

    private Folder $folder;

    protected function setUp(): void
    {
        $this->folder = new Folder();
        $this->folder->write('worker.php', '<?php');
    }

    public function testItFindsTheInstalledFpm(): void
    {
        $this->assertMatchesRegularExpression(
            "~^config: OK\n\nYoke \(PHP {$this->enginePhp()->version}, .* beside /usr/(local/)?sbin/php-fpm[\d.]* \(PHP 8~",
            $this->yoke(Manual::example('docs/deployment.md', 'config --check')->args(), cwd: $this->folder->path)->stdout,
        );
    }

    public function testItListsSettingsAndExtensionsThatDiffer(): void
    {
        $dir = $this->folder->path;
        $this->folder->write('yoke.ini', "memory_limit=64M\nshort_open_tag=0\npost_max_size=9M\nprecision=9");
        $this->folder->write('fpm/pool.d/www.conf', ";php_value[a] = 1\n php_admin_value[error_log] = /x\r\npm = static\n");
        $fpm = $this->fpm("memory_limit=256M\nshort_open_tag=no\npost_max_size=9M\nuser_agent=\"a => b\"");

        $output = $this->check('--fpm', $fpm, '--php-ini', 'yoke.ini', '-d', 'precision=5');
        $this->assertStringContainsString("php.ini: $dir/yoke.ini) beside $fpm (PHP ", $output);
        $this->assertStringContainsString("\n  memory_limit: 64M in Yoke, 256M in FPM\n", $output);
        $this->assertStringContainsString("\n  precision: 5 in Yoke, 14 in FPM\n", $output);
        $this->assertStringContainsString("\n  user_agent: no value in Yoke, a => b in FPM\n", $output);
        $this->assertStringEndsWith("FPM\n  $dir/fpm/pool.d/www.conf has php_admin_value[error_log] = /x\n", $output);
        $this->assertDoesNotMatchRegularExpression('/short_open_tag|post_max_size|cgi-fcgi/', $output);
        $this->assertMatchesRegularExpression('/^  Extensions only in Yoke: .*mbstring/m', $output);
    }

    public function testItNamesExactlyTheExtensionsThatTheEngineLacks(): void
    {
        $env = ['PHP_INI_SCAN_DIR' => $this->folder->makeDirectory('empty')];
        $own = $this->worker('echo json_encode(get_loaded_extensions());', env: $env, args: ['--php-ini', '/dev/null']);
        preg_match_all('/^\w.*/m', Process::run([self::FPM, '-m'])->stdout, $listed);
        $lacking = array_unique(array_diff($listed[0], $own->get()->json(), ['cgi-fcgi']));

        $output = $own->command('config', '--check', '--php-ini', '/dev/null', '--fpm', self::FPM)->stdout;
        $this->assertSame(1, preg_match('/^  Extensions only in FPM: (.*)/m', $output, $match), $output);
        $this->assertEqualsCanonicalizing($lacking, explode(', ', $match[1]));
    }

    public function testItPreloadsNothing(): void
    {
        $preload = $this->folder->write('preload.php', '<?php touch(__DIR__ . "/ran");');
        $fpm = $this->fpm("zend_extension=opcache\nopcache.preload=$preload");
        $this->assertStringContainsString(' beside ', $this->check('--fpm', $fpm, '-d', "opcache.preload=$preload"));
        $this->assertFileDoesNotExist("{$this->folder->path}/ran");
    }

    public function testAProgramThatIsNotFpmIsNamed(): void
    {
        foreach (["{$this->folder->path}/missing", $this->folder->write('other', "#!/bin/sh\necho hello\n", 0755)] as $path) {
            $this->assertStringContainsString("\nNo comparison with PHP-FPM: \"$path -i\" failed", $this->check('--fpm', $path));
        }
    }

    /** The real one, with this php.ini and no other. */
    private function fpm(string $ini): string
    {
        $path = $this->folder->write('fpm/php.ini', $ini);
        return $this->folder->write('php-fpm', "#!/bin/sh\nPHP_INI_SCAN_DIR= exec " . self::FPM . " -c $path \"\$@\"\n", 0755);
    }

    private function check(string ...$args): string
    {
        $result = $this->yoke(['config', '--check', 'worker.php', ...$args], cwd: $this->folder->path);
        $this->assertSame([0, ''], [$result->exitCode, $result->stderr], $result->stdout);
        return $result->stdout;
    }
}
