<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

final class SessionFilesTest extends ServerTestCase
{
    /** The limit on file sizes kills the worker as it writes. */
    private const HANDLER = <<<'PHP'
        isset($_GET['wrapped']) && session_set_save_handler(new SessionHandler());
        session_status() === PHP_SESSION_ACTIVE || session_start();
        echo $_SESSION['text'] ?? 'none';
        $_SESSION['text'] = $_GET['text'];
        isset($_GET['die']) && exec('prlimit --pid ' . getmypid() . ' --core=0 --fsize=0');
        isset($_GET['close']) && session_write_close();
        PHP;

    public static function ways(): array
    {
        return [
            'worker' => [false, ''],
            'worker, SessionHandler' => [false, 'wrapped'],
            'worker, auto_start' => [false, 'auto'],
            'classic, auto_start' => [true, 'auto'],
            'classic' => [true, ''],
            'classic, SessionHandler' => [true, 'wrapped'],
        ];
    }

    /** @dataProvider ways */
    #[DataProvider('ways')]
    public function testAWorkerThatDiesAsItWritesLeavesTheOldData(bool $isClassic, string $way): void
    {
        $ini = ['session.gc_probability' => 0, 'session.auto_start' => (int) ($way === 'auto')];
        $server = $isClassic ? $this->classic(['index.php' => self::HANDLER], ini: $ini) : $this->worker(self::HANDLER, ini: $ini);
        $server->allowLog('~^(Worker died|PHP engine died|Dead workers detected)~');
        $get = fn ($query) => $server->get("/?$way&$query", ['Cookie' => 'PHPSESSID=ada']);
        $stored = 'none';
        foreach (['first', 'equal', 'a longer one', 'short', 'longer again', 'x'] as $index => $text) {
            $this->assertResponse(200, $stored, $get("text=" . urlencode($text) . ($index % 2 ? '&close' : '')));
            $this->assertSame('text|' . serialize($stored = $text), $server->folder->read('sessions/sess_ada'));
        }
        $this->assertSame(500, $get("text=lost&die")->status);
        $this->assertResponse(200, 'x', $get("text=last"));
    }
}
